# c = a @ b at the processor's peak
version: 1
steps:
  - include: lib/gemm.tfs
  - {match: linalg.matmul, as: matmul}
  - {match: linalg.fill, as: fill}

  # A panel of b's columns for each thread.
  - tile: {target: matmul, sizes: [0, panel_columns(matmul)], parallel: true}
    as: panels

  # Tiles whose sums fill the vector registers, and start at zero there.
  - tile: {target: matmul, sizes: [tile_rows, tile_columns]}
    as: tiles
  - fuse_producer: {target: fill, into: "tiles[-1]"}

  # Copy the panel into the order in which the tiles read it, and fetch it just ahead of them.
  - pack_operand: {target: matmul, operand: 1, at: panels}
  - prefetch_panel: {matmul: matmul}
  - vectorize
