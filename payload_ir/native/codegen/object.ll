; What a built object exports. Functions with the attributes #2 run on any processor of the architecture.

@ts.is_checked = internal global i8 0
@ts.spare = internal global ptr null
@ts.turn = internal global i32 0
@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @ts.unload, ptr null}]

declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @getpid() nounwind
declare i32 @usleep(i32) nounwind

define i32 @$symbol($parameters) #2 {
entry:
  %ports = alloca [$count x i64]
  $stores
  %is.checked = load atomic i8, ptr @ts.is_checked monotonic, align 1
  %is.known = trunc i8 %is.checked to i1
  br i1 %is.known, label %run, label %check
check:
$tests
  store atomic i8 1, ptr @ts.is_checked monotonic, align 1
  br label %run
run:
  %status = call i32 @ts.call(ptr %ports)
  ret i32 %status
lacking:
  ret i32 $wrong_processor
}

; One workspace is kept between calls. A call that finds it taken gets its own.
define internal i32 @ts.call(ptr %ports) nounwind noinline {
entry:
  br i1 $has_variables, label %queue, label %look
queue:
  call void @ts.take_turn(ptr @ts.turn)
  br label %look
look:
  %spare = atomicrmw xchg ptr @ts.spare, ptr null acquire
  %missing = icmp eq ptr %spare, null
  br i1 %missing, label %get, label %run
get:
  %new = call ptr @aligned_alloc(i64 $alignment, i64 $workspace_bytes)
  %none = icmp eq ptr %new, null
  br i1 %none, label %done, label %clear
clear:
  store %ts.words zeroinitializer, ptr %new
  br label %run
run:
  %workspace = phi ptr [%spare, %look], [%new, %clear]
  %ran = call i32 @ts.launch(ptr %ports, ptr %workspace)
  call void @ts.free_all(ptr %workspace)
  call void @ts.keep(ptr %workspace)
  br label %done
done:
  %status = phi i32 [$out_of_memory, %get], [%ran, %run]
  store atomic i32 0, ptr @ts.turn release, align 4
  ret i32 %status
}

; Free the workspace that this one replaces.
define internal void @ts.keep(ptr %workspace) nounwind noinline #2 {
entry:
  %old = atomicrmw xchg ptr @ts.spare, ptr %workspace acq_rel
  %none = icmp eq ptr %old, null
  br i1 %none, label %done, label %release
release:
  %store.at = getelementptr %ts.words, ptr %old, i64 0, i32 4
  %store = load ptr, ptr %store.at
  call void @free(ptr %store)
  call void @free(ptr %old)
  br label %done
done:
  ret void
}

define internal void @ts.unload() #2 {
entry:
  call void @ts.keep(ptr null)
  ret void
}

; Wait until no other call holds the lock. It holds its owner's process id, so the child of a fork finds it free.
define internal void @ts.take_turn(ptr %lock) nounwind {
entry:
  %process = call i32 @getpid()
  br label %try
try:
  %owner = atomicrmw xchg ptr %lock, i32 %process acquire
  %taken = icmp eq i32 %owner, %process
  br i1 %taken, label %wait, label %done
wait:
  call i32 @usleep(i32 20)
  br label %try
done:
  ret void
}
