; Buffers that have no fixed place in the arena.
;
; Each block takes the first gap among those in use, counted from the start of a store that is kept between calls. One
; that would end past the store comes from the C library instead, and the store grows when the call is over. So the
; next call touches no new pages. All blocks are on a list, in the order of their places, so that a failure can free them.

; A spin lock, the first block, the bytes in use, the stacks, the store, its size, the furthest end of a block in this
; call, and how many calls in a row have used little of the store.
%ts.words = type {i64, ptr, i64, ptr, ptr, i64, i64, i64}
; In a block's first 64 bytes: the next block, the address that points at this one, its size, its start and its end,
; and itself if the C library gave it.
%ts.block = type {ptr, ptr, i64, i64, i64, ptr}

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
  %first.at = getelementptr %ts.words, ptr %call, i64 0, i32 1
  %used.at = getelementptr %ts.words, ptr %call, i64 0, i32 2
  %store.at = getelementptr %ts.words, ptr %call, i64 0, i32 4
  %room.at = getelementptr %ts.words, ptr %call, i64 0, i32 5
  %reach.at = getelementptr %ts.words, ptr %call, i64 0, i32 6
  %used = atomicrmw add ptr %used.at, i64 %size monotonic
  %total = add i64 %used, %size
  %allowed = icmp ule i64 %total, %limit
  br i1 %allowed, label %enter, label %refuse
enter:
  call void @ts.lock(ptr %call)
  br label %look
look:
  %back = phi ptr [%first.at, %enter], [%next, %pass]
  %start = phi i64 [0, %enter], [%next.end, %pass]
  %passed = phi i32 [0, %enter], [%passed.next, %pass]
  %next = load ptr, ptr %back
  %wanted = add i64 %start, %size
  %last = icmp eq ptr %next, null
  br i1 %last, label %place, label %measure
measure:
  %next.start.at = getelementptr %ts.block, ptr %next, i64 0, i32 3
  %next.start = load i64, ptr %next.start.at
  %fits = icmp ule i64 %wanted, %next.start
  br i1 %fits, label %place, label %pass
pass:
  %next.end.at = getelementptr %ts.block, ptr %next, i64 0, i32 4
  %next.end = load i64, ptr %next.end.at
  %passed.next = add i32 %passed, 1
  %patient = icmp ult i32 %passed, 64 ; past so many, a block takes no place, which keeps the time constant
  br i1 %patient, label %look, label %get
place:
  %reach = load i64, ptr %reach.at
  %further = call i64 @llvm.umax.i64(i64 %reach, i64 %wanted)
  store i64 %further, ptr %reach.at
  %store = load ptr, ptr %store.at
  %room = load i64, ptr %room.at
  %kept = getelementptr i8, ptr %store, i64 %start
  %inside = icmp ule i64 %wanted, %room
  br i1 %inside, label %link, label %get
get:
  %new.end = phi i64 [%start, %pass], [%wanted, %place]
  %new = call ptr @aligned_alloc(i64 64, i64 %size)
  %none = icmp eq ptr %new, null
  br i1 %none, label %give.up, label %link
link:
  %block = phi ptr [%kept, %place], [%new, %get]
  %own = phi ptr [null, %place], [%new, %get]
  %end = phi i64 [%wanted, %place], [%new.end, %get]
  %header.0 = insertvalue %ts.block poison, ptr %next, 0
  %header.1 = insertvalue %ts.block %header.0, ptr %back, 1
  %header.2 = insertvalue %ts.block %header.1, i64 %size, 2
  %header.3 = insertvalue %ts.block %header.2, i64 %start, 3
  %header.4 = insertvalue %ts.block %header.3, i64 %end, 4
  %header = insertvalue %ts.block %header.4, ptr %own, 5
  store %ts.block %header, ptr %block
  store ptr %block, ptr %back
  br i1 %last, label %done, label %relink
relink:
  %next.back.at = getelementptr %ts.block, ptr %next, i64 0, i32 1
  store ptr %block, ptr %next.back.at
  br label %done
done:
  store atomic i64 0, ptr %call release, align 8
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
give.up:
  store atomic i64 0, ptr %call release, align 8
  br label %refuse
refuse:
  ret ptr null
}

define internal void @ts.free(ptr %call, ptr %data) nounwind noinline {
entry:
  %none = icmp eq ptr %data, null
  br i1 %none, label %skip, label %unlink
unlink:
  %block = getelementptr i8, ptr %data, i64 -64
  call void @ts.lock(ptr %call)
  %header = load %ts.block, ptr %block
  %next = extractvalue %ts.block %header, 0
  %back = extractvalue %ts.block %header, 1
  %size = extractvalue %ts.block %header, 2
  %own = extractvalue %ts.block %header, 5
  %used.at = getelementptr %ts.words, ptr %call, i64 0, i32 2
  %used = atomicrmw sub ptr %used.at, i64 %size monotonic
  store ptr %next, ptr %back
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %relink
relink:
  %next.back.at = getelementptr %ts.block, ptr %next, i64 0, i32 1
  store ptr %back, ptr %next.back.at
  br label %done
done:
  store atomic i64 0, ptr %call release, align 8
  call void @free(ptr %own)
  ret void
skip:
  ret void
}

define internal void @ts.free_all(ptr %call) nounwind {
entry:
  %first.at = getelementptr %ts.words, ptr %call, i64 0, i32 1
  %first = load ptr, ptr %first.at
  store ptr null, ptr %first.at
  br label %test
test:
  %block = phi ptr [%first, %entry], [%next, %step]
  %end = icmp eq ptr %block, null
  br i1 %end, label %done, label %step
step:
  %header = load %ts.block, ptr %block
  %next = extractvalue %ts.block %header, 0
  %own = extractvalue %ts.block %header, 5
  call void @free(ptr %own)
  br label %test
done:
  call void @ts.fit_store(ptr %call)
  ret void
}

; The store grows to a quarter more than the call reached, since lengths tend to rise. It shrinks once $patience calls
; in a row have reached no further than a quarter of it.
define internal void @ts.fit_store(ptr %call) nounwind {
entry:
  %store.at = getelementptr %ts.words, ptr %call, i64 0, i32 4
  %room.at = getelementptr %ts.words, ptr %call, i64 0, i32 5
  %reach.at = getelementptr %ts.words, ptr %call, i64 0, i32 6
  %calls.at = getelementptr %ts.words, ptr %call, i64 0, i32 7
  %room = load i64, ptr %room.at
  %reach = load i64, ptr %reach.at
  %calls = load i64, ptr %calls.at
  store i64 0, ptr %reach.at
  %needed = call i64 @llvm.umin.i64(i64 %reach, i64 $most_kept)
  %quarter = lshr i64 %room, 2
  %little = icmp ult i64 %needed, %quarter
  %more = add i64 %calls, 1
  %calls.next = select i1 %little, i64 %more, i64 0
  store i64 %calls.next, ptr %calls.at
  %grows = icmp ugt i64 %needed, %room
  %shrinks = icmp uge i64 %calls.next, $patience
  %changes = or i1 %grows, %shrinks
  br i1 %changes, label %replace, label %done
replace:
  %old = load ptr, ptr %store.at
  call void @free(ptr %old)
  %spare = lshr i64 %needed, 2
  %spare.lines = and i64 %spare, -64
  %ample = add i64 %needed, %spare.lines
  %size = call i64 @llvm.umin.i64(i64 %ample, i64 $most_kept)
  %new = call ptr @aligned_alloc(i64 64, i64 %size)
  %none = icmp eq ptr %new, null
  %new.room = select i1 %none, i64 0, i64 %size
  store ptr %new, ptr %store.at
  store i64 %new.room, ptr %room.at
  store i64 0, ptr %calls.at
  br label %done
done:
  ret void
}
