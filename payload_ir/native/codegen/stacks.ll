; Code that recurses or has large frames runs on stacks of its own, since a caller's thread may have very little.
;
; Word 3 of `%call` points at one stack of $stack_bytes bytes for each thread. The caller's is the first. If that
; size is 0, the frames are small and each thread stays where it is.

define internal i32 @ts.on_stack(ptr %function, ptr %first, ptr %second, ptr %call, i64 %worker) nounwind {
entry:
  %small = icmp eq i64 $stack_bytes, 0
  br i1 %small, label %stay, label %move
stay:
  %stayed = call i32 %function(ptr %first, ptr %second)
  ret i32 %stayed
move:
  %stacks.at = getelementptr ptr, ptr %call, i64 3
  %stacks = load ptr, ptr %stacks.at
  %top = getelementptr [$stack_bytes x i8], ptr %stacks, i64 %worker, i64 $stack_bytes
  %inside = getelementptr i8, ptr %top, i64 -64
  %moved = call i32 @ts.switch_stack(ptr %function, ptr %first, ptr %second, ptr %inside)
  ret i32 %moved
}

; An allocation past the first block makes LLVM reach this function's own variables through the frame pointer.
define internal i32 @ts.switch_stack(ptr %function, ptr %first, ptr %second, ptr %top)
    nounwind noinline optnone "frame-pointer"="all" {
entry:
  br label %late
late:
  %allocated = alloca i8
  store volatile i8 0, ptr %allocated
  %before = call ptr @llvm.stacksave.p0()
  call void @llvm.stackrestore.p0(ptr %top)
  %status = call i32 %function(ptr %first, ptr %second)
  call void @llvm.stackrestore.p0(ptr %before)
  ret i32 %status
}

; Whether this thread's stack has room for all that may run before the next such test.
define internal i1 @ts.has_stack_room(ptr %call) nounwind alwaysinline {
entry:
  %stacks.at = getelementptr ptr, ptr %call, i64 3
  %stacks = load i64, ptr %stacks.at
  %pointer = call ptr @llvm.stacksave.p0()
  %here = ptrtoint ptr %pointer to i64
  %height = sub i64 %here, %stacks
  %left = urem i64 %height, $stack_bytes
  %enough = icmp ugt i64 %left, $reserve
  ret i1 %enough
}

; `ts.parallel`, with each worker on its stack.
define internal i32 @ts.share(ptr %call, ptr %task, ptr %closure, i64 %trips, i64 %threads) nounwind {
entry:
  %job = alloca {ptr, ptr, ptr}
  %job.1 = insertvalue {ptr, ptr, ptr} poison, ptr %call, 0
  %job.2 = insertvalue {ptr, ptr, ptr} %job.1, ptr %task, 1
  %job.3 = insertvalue {ptr, ptr, ptr} %job.2, ptr %closure, 2
  %small = icmp eq i64 $stack_bytes, 0
  br i1 %small, label %stay, label %move
stay:
  %stayed = call i32 @ts.parallel(ptr %task, ptr %closure, i64 %trips, i64 %threads)
  ret i32 %stayed
move:
  store {ptr, ptr, ptr} %job.3, ptr %job
  %moved = call i32 @ts.parallel(ptr @ts.move_worker, ptr %job, i64 %trips, i64 %threads)
  ret i32 %moved
}

define internal i32 @ts.move_worker(ptr %job, i64 %worker, i64 %begin, i64 %end) nounwind {
entry:
  %trips = alloca [3 x i64]
  %trips.1 = insertvalue [3 x i64] poison, i64 %worker, 0
  %trips.2 = insertvalue [3 x i64] %trips.1, i64 %begin, 1
  %trips.3 = insertvalue [3 x i64] %trips.2, i64 %end, 2
  store [3 x i64] %trips.3, ptr %trips
  %is.caller = icmp eq i64 %worker, 0
  br i1 %is.caller, label %stay, label %move
stay:
  %stayed = call i32 @ts.run_trips(ptr %job, ptr %trips)
  ret i32 %stayed
move:
  %call = load ptr, ptr %job
  %moved = call i32 @ts.on_stack(ptr @ts.run_trips, ptr %job, ptr %trips, ptr %call, i64 %worker)
  ret i32 %moved
}

define internal i32 @ts.run_trips(ptr %job.at, ptr %trips.at) nounwind {
entry:
  %job = load {ptr, ptr, ptr}, ptr %job.at
  %task = extractvalue {ptr, ptr, ptr} %job, 1
  %closure = extractvalue {ptr, ptr, ptr} %job, 2
  %trips = load [3 x i64], ptr %trips.at
  %worker = extractvalue [3 x i64] %trips, 0
  %begin = extractvalue [3 x i64] %trips, 1
  %end = extractvalue [3 x i64] %trips, 2
  %status = call i32 %task(ptr %closure, i64 %worker, i64 %begin, i64 %end)
  ret i32 %status
}
