# What `tools/dev sweep` runs. docs/internals/development.md describes the method.
#
#   program    as in workloads.yaml
#   arguments  likewise, but a letter is a size, and `n*m` a product of sizes. `offsets n m` cuts
#              n segments of m elements each, and `offsets power n` cuts n elements by a power law
#   paths      each gives all the sizes, and some of them a range, as in "n=1..64K m=128". Sizes with
#              ranges move together. K is 2^10, and M is 2^20
#   options    for heddle
#
# A program's work should be at most linear in each size that has a range.

templates:
  - &length ["n=1K..8M"]
  - &costly-length ["n=256..1M"]
  - &aspects ["n=1..1M m=2M..2"]
  # From few long rows to many short ones, and then more and more rows of two lengths.
  - &rows ["n=1..256K m=1M..4", "n=16..64K m=24", "n=1..1K m=1500"]
  - &costly-rows ["n=1..64K m=256K..4", "n=1..512 m=1500"]
  - &products ["n=1..1K k=256 m=128", "n=128 k=8..2K m=128", "n=1..2K k=64 m=2K..1"]
  - &ragged ["n=1..128K m=256K..2", "n=16..16K m=24"]
  - &floats "[n][m]f32 normal"
  - &integers "[n][m]i32 range -9 10"

programs:
  # Maps.
  saxpy: {program: maps.saxpy, paths: *length, arguments: ["f32 = 2", "[n]f32 small", "[n]f32 small"]}
  bias-add: {program: maps.bias_add, paths: *aspects, arguments: [*floats, "[m]f32 small"]}
  scale-rows: {program: maps.scale_rows, paths: *aspects, arguments: [*floats, "[n]f32 small"]}
  transpose: {program: images.transposed, paths: *aspects, arguments: [*floats]}
  max-pool: {program: images.pool_flat, paths: ["n=1..1K h=1K..4 w=256"], arguments: ["[1][n][h][w]f32 normal"]}
  stencil: {program: stencil, paths: ["n=1..256K m=512K..2"], arguments: ["i64 = 2", *floats]}

  # Reductions.
  sum: {program: sum, paths: *length, arguments: ["[n]f32 small"]}
  argmax: {program: argmax, paths: *length, arguments: ["[n]i32 bits"]}
  row-sums: {program: row_sums, paths: ["n=1..2M m=4M..2", "n=1..4K m=1500"], arguments: [*floats]}
  column-sums: {program: column_sums, paths: ["n=1..2M m=4M..2", "n=1500 m=1..4K"], arguments: [*floats]}
  moments: {program: dynamic.moments, paths: *costly-rows, arguments: ["[n][m]f64 normal"]}
  channel-sums: {program: images.channels_nested, paths: ["n=1..512 c=1K..2", "n=8 c=1..512"], arguments: ["[n][c][28][28]f32 small"]}
  group-moments: {program: images.group_moments, paths: ["n=1..1K s=8K..8"], arguments: ["[n][s][64]f32 range 8 12", "i64 = 8"]}

  # Scans and filters.
  scan-i8: {program: scan_i8, paths: *length, arguments: ["[n]i8 bits"]}
  scan-i32: {program: scan_i32, paths: *length, arguments: ["[n]i32 bits"]}
  scan-pair: {program: scan_pair, paths: ["n=1K..4M"], arguments: ["[n]i32 bits", "[n]i32 bits"]}
  scan-two-pass: {program: scan_f32, options: [--deterministic], paths: ["n=1K..4M"], arguments: ["[n]f32 small"]}
  row-scans: {program: row_scans, paths: ["n=1..1M m=2M..2", "n=64 m=2..32K", "n=8K m=2..512"], arguments: [*integers]}
  smooth: {program: smooth, paths: *rows, arguments: ["[n][m]f32 range 0 1", *floats]}
  column-scans: {program: parallel.column_scans, paths: ["n=2..512K m=512K..2", "n=4K m=1..256"], arguments: [*integers]}
  matrix-scan: {program: parallel.matrix_products, paths: ["n=64..256K"], arguments: ["[n][2][2]i32 invertible"]}
  filter: {program: filter, paths: ["n=1K..4M"], arguments: ["[n]i32 bits"]}
  line-ends: {program: line_ends, paths: ["n=1K..4M"], arguments: ["[n]u8 range 0 64"]}

  # Histograms.
  histogram: {program: histogram, paths: ["n=1M k=2..1M", "n=1K..2M k=256"], arguments: ["i64 = k", "[n]i32 range 0 k"]}
  histogram-skewed: {program: histogram, paths: ["n=512K k=2..256K"], arguments: ["i64 = k", "[n]i32 zipf k"]}
  cluster-totals: {program: parallel.cluster_totals, paths: ["n=4..64K m=64K..4"], arguments: [*integers, "[n]i64 range 0 10"]}
  embedding-backward:
    program: rows.embedding_backward
    paths: ["n=16..32K m=8K..4 k=64", "n=1K m=128 k=2..8K"]
    arguments: ["i64 = k", "[n]i64 range 0 k", *floats]

  # Sorts.
  sort: {program: order.sorted, paths: ["n=16..512K"], arguments: ["[n]i32 bits"]}
  sort-positions: {program: order.positions, paths: ["n=16..128K"], arguments: ["[n]i64 bits"]}
  sort-rows: {program: order.sorted_rows, paths: ["n=1..32K m=128K..4"], arguments: [*floats]}
  top-k: {program: order.largest, paths: ["n=128K k=1..64K", "n=64..1M k=16"], arguments: ["[n]f32 normal", "i64 = k"]}
  top-k-rows: {program: dynamic.best, paths: ["n=1..16K m=256K..16 k=8"], arguments: [*floats, "i64 = k"]}

  # Nests with versions.
  softmax: {program: softmax, paths: *rows, arguments: [*floats]}
  layer-norm: {program: layer_norm, paths: *rows, arguments: [*floats]}
  centre: {program: rows.sizes_first, paths: *costly-rows, arguments: ["i64 = 2", "i64 = n", "i64 = m", "[2][n][m]f32 small"]}
  layer-norm-backward:
    program: rows.layer_norm_backward
    paths: *costly-rows
    arguments: [*floats, *floats, "[m]f32 normal", "[n]f32 normal", "[n]f32 normal"]
  part-sums: {program: parallel.part_sums, paths: *costly-rows, arguments: [*integers, "i64 = 1"]}
  some-rows: {program: parallel.some_rows, paths: *costly-rows, arguments: [*integers]}
  few-costly: {program: nests.few_costly, paths: ["n=1..8K m=16K..2"], arguments: ["[n]f32 range 0 2", "[m]f32 range 0 2"]}
  tridiagonal:
    program: tridiagonal
    paths: ["n=1..16K m=64K..4"]
    arguments: [&band "[n][m]f32 range 0 1", "[n][m]f32 range 3 4", *band, *band]

  # Loops.
  diffuse: {program: diffuse, paths: ["n=1..32K m=128K..4", "n=1..256 m=1500"], arguments: ["i64 = 4", "[n][m]f64 normal"]}
  suffix-sums: {program: parallel.suffix_sums, paths: *costly-rows, arguments: [*integers, "i64 = 3"]}
  few-updates: {program: parallel.few_updates, paths: *costly-rows, arguments: [*integers, "i64 = 3"]}
  logged: {program: parallel.logged, paths: ["n=1..32K m=128K..4"], arguments: [*integers, "i64 = 3"]}
  discounted: {program: loops.discounted, paths: ["n=32 m=1..32K", "n=2..512 m=8"], arguments: [*floats]}
  few-tiles: {program: nests.few_tiles, paths: ["n=1..1K"], arguments: ["i64 = n", "i64 = 32"]}
  row-sweep: {program: nests.row_sweep, paths: ["n=64..64K m=4K..4"], arguments: [*floats]}
  shared-row: {program: nests.shared_row, paths: ["n=1..512"], arguments: ["[n][64]f32 normal", "[n]i32 among 3 4"]}

  # Products.
  product: {program: matmul, paths: *products, arguments: ["[n][k]f32 normal", "[k][m]f32 normal"]}
  linear: {program: products.linear, paths: *products, arguments: ["[n][k]f32 normal", &weights "[m][k]f32 normal"]}
  weight-gradient: {program: products.weight_gradient, paths: ["n=16..8K m=32 k=32", "n=512 m=1..512 k=64"], arguments: [*floats, "[n][k]f32 normal"]}
  two-layers: {program: products.two_layers, paths: ["n=1..1K"], arguments: ["[n][128]f32 normal", &square "[128][128]f32 normal", *square]}
  centred-product: {program: products.centred, paths: ["n=1..1K k=128 m=128"], arguments: ["[n][k]f32 normal", *weights]}
  nearest: {program: products.nearest, paths: ["n=2..64K k=3 m=128K..4"], arguments: ["[n][k]f32 normal", *weights]}

  # Ragged work.
  segment-sums: {program: segment_sums, paths: *ragged, arguments: ["offsets n m", "[n*m]f32 small"]}
  ragged-scan: {program: ragged_scan, paths: *ragged, arguments: ["offsets n m", "[n*m]i32 bits"]}
  ragged-softmax: {program: ragged_softmax, paths: *ragged, arguments: ["offsets n m", "[n*m]f32 normal"]}
  spmv:
    program: spmv
    paths: *costly-length
    arguments: ["offsets power n", &node "[n]i32 range 0 segments", "[n]f32 small", "[segments]f32 small"]
  bfs-step: {program: bfs_step, paths: *costly-length, arguments: ["offsets power n", *node, "[segments]i32 levels", "i32 = 1"]}

# The first wide programs of heddle-generate. They have n long rows of m elements, or one among k short.
generated:
  count: 8
  paths: ["n=2 m=256..64K k=40", "n=2..64 m=2K k=16..2K"]
