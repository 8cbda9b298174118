# Every statement of format version 1. Never edit this file: it stands for the schedules that users have.
version: 1
params:
  rows: {default: 4, choices: [2, 4]}
steps:
  - include: version_1_part.tfs
  - def: block
    args: [op, {size: 2 * rows}]
    do:
      - {tile: {target: op, sizes: [rows, size]}, as: loops}
      - return: loops
  - require: rows <= 8 and not rows % 2 == 1
  - {match: linalg.matmul, as: matmul}
  - {block: matmul, as: [outer, inner]}
  - for: op
    in: {match: linalg.fill}
    do: [{fuse_producer: {target: op, into: inner}}]
  - first_of: [[{unroll: {target: matmul, factor: 2}}], [{unroll: {target: inner, factor: twice}}]]
  - {let: "matmul[0:1]", as: first}
  - choose: [[{generalize: first}], []]
  - {param: rounds, default: 2}
  - repeat: rounds
    do: [{any_order: [cse, {optional: [licm]}]}]
