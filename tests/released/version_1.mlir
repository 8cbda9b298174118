// Never edit this file: it stands for the scripts that users have.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %outer, %inner = transform.structured.fuse %matmul tile_sizes [4, 8] : (!op) -> (!op, !op, !op)
    transform.loop.unroll %inner {factor = 2} : !op
    %tiles = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %first, %second = transform.split_handle %tiles : (!op) -> (!op, !op)
    %generic = transform.structured.generalize %first : (!op) -> !op
    transform.yield
  }
}
