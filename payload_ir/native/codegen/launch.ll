; A workspace holds the call's words, the arena, and then the stacks. The last four words outlast a call.

define internal i32 @ts.launch(ptr %ports, ptr %call) nounwind {
entry:
  %stacks = getelementptr i8, ptr %call, i64 $stacks_start
  %words = insertvalue {i64, ptr, i64, ptr} zeroinitializer, ptr %stacks, 3
  store {i64, ptr, i64, ptr} %words, ptr %call
  %status = call i32 @ts.on_stack(ptr @ts.start, ptr %ports, ptr %call, ptr %call, i64 0)
  ret i32 %status
}

define internal i32 @ts.start(ptr %ports, ptr %call) nounwind {
entry:
  %scratch = getelementptr i8, ptr %call, i64 $arena_start
  $loads
  %status = call i32 @ts.main($passed)
  ret i32 %status
}
