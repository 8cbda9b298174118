; What a kernel exports to Python. Saved kernels hold these, so their types never change.

@ts.data_field = external constant i64

define i32 @ts.run(ptr %arrays, ptr %workspace) nounwind {
entry:
  %status = call i32 @ts.launch(ptr %arrays, ptr %workspace)
  ret i32 %status
}

define void @ts.finish(ptr %workspace) nounwind {
entry:
  call void @ts.free_all(ptr %workspace)
  ret void
}
