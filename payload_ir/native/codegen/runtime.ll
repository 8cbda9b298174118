; What every kernel may call.
;
; A call's heap blocks are on a list, so that a failure can free them all. `%call` points at four words: a spin lock,
; the list's first block, the bytes in use, and the stacks. A block's 64-byte header holds the next block, the address
; that points at this one, and its size.

@ts.zeros = internal constant [16 x i8] zeroinitializer, align 16

declare ptr @aligned_alloc(i64, i64) nounwind
declare void @free(ptr) nounwind

define internal void @ts.lock(ptr %call) nounwind {
entry:
  br label %try
try:
  %held = atomicrmw xchg ptr %call, i64 1 acquire
  %won = icmp eq i64 %held, 0
  br i1 %won, label %done, label %try
done:
  ret void
}

; Null if the call would hold more than %limit bytes, or if the system has none.
define internal noalias ptr @ts.allocate(ptr %call, i64 %bytes, i64 %limit) nounwind noinline {
entry:
  %padded = add i64 %bytes, 127
  %size = and i64 %padded, -64
  %used.at = getelementptr i64, ptr %call, i64 2
  %used = atomicrmw add ptr %used.at, i64 %size monotonic
  %total = add i64 %used, %size
  %allowed = icmp ule i64 %total, %limit
  br i1 %allowed, label %get, label %refuse
get:
  %block = call ptr @aligned_alloc(i64 64, i64 %size)
  %none = icmp eq ptr %block, null
  br i1 %none, label %refuse, label %link
link:
  %first.at = getelementptr ptr, ptr %call, i64 1
  %back.at = getelementptr ptr, ptr %block, i64 1
  %size.at = getelementptr i64, ptr %block, i64 2
  store ptr %first.at, ptr %back.at
  store i64 %size, ptr %size.at
  call void @ts.lock(ptr %call)
  %next = load ptr, ptr %first.at
  store ptr %next, ptr %block
  store ptr %block, ptr %first.at
  %alone = icmp eq ptr %next, null
  br i1 %alone, label %done, label %relink
relink:
  %next.back.at = getelementptr ptr, ptr %next, i64 1
  store ptr %block, ptr %next.back.at
  br label %done
done:
  store atomic i64 0, ptr %call release, align 8
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
refuse:
  ret ptr null
}

define internal void @ts.free(ptr %call, ptr %data) nounwind noinline {
entry:
  %none = icmp eq ptr %data, null
  br i1 %none, label %skip, label %unlink
unlink:
  %block = getelementptr i8, ptr %data, i64 -64
  %back.at = getelementptr ptr, ptr %block, i64 1
  %size.at = getelementptr i64, ptr %block, i64 2
  %used.at = getelementptr i64, ptr %call, i64 2
  %size = load i64, ptr %size.at
  %used = atomicrmw sub ptr %used.at, i64 %size monotonic
  call void @ts.lock(ptr %call)
  %next = load ptr, ptr %block
  %back = load ptr, ptr %back.at
  store ptr %next, ptr %back
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %relink
relink:
  %next.back.at = getelementptr ptr, ptr %next, i64 1
  store ptr %back, ptr %next.back.at
  br label %done
done:
  store atomic i64 0, ptr %call release, align 8
  call void @free(ptr %block)
  ret void
skip:
  ret void
}

define internal void @ts.free_all(ptr %call) nounwind {
entry:
  %first.at = getelementptr ptr, ptr %call, i64 1
  %used.at = getelementptr i64, ptr %call, i64 2
  %first = load ptr, ptr %first.at
  store ptr null, ptr %first.at
  store i64 0, ptr %used.at
  br label %test
test:
  %block = phi ptr [%first, %entry], [%next, %step]
  %end = icmp eq ptr %block, null
  br i1 %end, label %done, label %step
step:
  %next = load ptr, ptr %block
  call void @free(ptr %block)
  br label %test
done:
  ret void
}

; %base to the unsigned power %exponent, modulo 2^64.
define internal i64 @ts.power(i64 %base, i64 %exponent) nounwind memory(none) {
entry:
  br label %step
step:
  %total = phi i64 [1, %entry], [%total.next, %step]
  %square = phi i64 [%base, %entry], [%square.next, %step]
  %left = phi i64 [%exponent, %entry], [%left.next, %step]
  %odd = trunc i64 %left to i1
  %factor = select i1 %odd, i64 %square, i64 1
  %total.next = mul i64 %total, %factor
  %square.next = mul i64 %square, %square
  %left.next = lshr i64 %left, 1
  %end = icmp eq i64 %left.next, 0
  br i1 %end, label %done, label %step
done:
  ret i64 %total.next
}
