# What `tools/dev bench` measures: families, and the workloads of each.
# docs/using/performance.md describes the method.
#
#   program    NAME is the entry main of heddle/NAME.hed, or else of that example, and FILE.ENTRY
#              is another entry. Each peer finds its own code by the same name
#   arguments  one line for each: a shape, a type, and how to draw the elements. See driver/draws.py
#   power      on the simulator, the size `n` is 2 to this power, and `side` is its square root.
#              A workload with no power has fixed sizes
#   gpu_power  the same on a GPU, where it is 28 unless this is given
#   tolerance  how far floats may differ, as driver/values.py defines. Without it, bits must agree
#   options    for heddle
#   tensor_cores  the peers would use them on a GPU, and cannot on the simulator
#
# Where bits must agree, floats are small integers, which add up alike in every order. Factors are
# odd and matrices have odd determinants, so that long products do not decay to 0.

templates:
  - &odd "[n]i32 among -7 -3 -1 1 3 5 9 11"
  - &rounded {tolerance: 2.0e-4}
  - &halves {tolerance: 2.0e-2, tensor_cores: true}
  - &row-scans {program: row_scans, power: 23}
  - &row-sums {program: row_sums, power: 24}
  - &column-sums {program: column_sums, power: 24}
  - &softmax {<<: *rounded, program: softmax, power: 24}
  - &layer-norm {<<: *rounded, program: layer_norm, power: 24}
  - &histogram {program: histogram, power: 23}
  - &matmul {<<: *rounded, program: matmul}
  - &transpose {program: images.transposed, power: 24}
  - &segment-sums {program: segment_sums, power: 22}
  - &spmv {program: spmv, power: 22}
  - &node "[n]i32 range 0 segments"
  - &ragged-scan {program: ragged_scan, power: 22}
  - &ragged-softmax {<<: *rounded, program: ragged_softmax, power: 22}
  # Every weight is 1 or 0, so that a sum of millions of them is exact up to 2^24.
  - &score "[n]f32 among 3 -200"
  - &bfs-step {program: bfs_step, power: 22}
  - &level "[segments]i32 levels"

families:
  maps:
    saxpy: {program: maps.saxpy, power: 24, arguments: ["f32 = 2", "[n]f32 small", "[n]f32 small"]}
    gelu: {<<: *rounded, program: maps.gelu, power: 24, arguments: ["[n]f32 normal"]}
    bias-add-1024: {program: maps.bias_add, power: 24, arguments: ["[n/1024][1024]f32 small", "[1024]f32 small"]}
    bias-add-1023: {program: maps.bias_add, power: 24, arguments: ["[n/1023][1023]f32 small", "[1023]f32 small"]}
    scale-rows-33: {program: maps.scale_rows, power: 24, arguments: ["[n/33][33]f32 small", "[n/33]f32 small"]}
    fours: {program: images.fours, arguments: ["[65536][4]f32 normal"]}

  transposes:
    transpose-square: {<<: *transpose, arguments: ["[side][side]f32 normal"]}
    transpose-odd: {<<: *transpose, arguments: ["[n/4099][4099]f32 normal"]}
    transpose-3-columns: {<<: *transpose, power: 22, arguments: ["[n/3][3]f32 normal"]}
    transpose-3-rows: {<<: *transpose, power: 22, arguments: ["[3][n/3]f32 normal"]}
    transpose-pixels: {program: images.turned, arguments: ["[1024][1024][3]u8 bits"]}

  stencils:
    stencil-1-step: {<<: *rounded, program: stencil, power: 24, arguments: ["i64 = 1", "[side][side]f32 normal"]}
    stencil-4-steps: {<<: *rounded, program: stencil, power: 20, gpu_power: 26, arguments: ["i64 = 4", "[n/1023][1023]f32 normal"]}
    max-pool: {program: images.pool_flat, arguments: ["[1][64][112][112]f32 normal"]}

  reductions:
    sum: {program: sum, power: 24, arguments: ["[n]f32 small"]}
    argmax: {program: argmax, power: 24, arguments: ["[n]i32 bits"]}
    column-sums-16: {<<: *column-sums, arguments: ["[n/16][16]f32 small"]}
    column-sums-1024: {<<: *column-sums, arguments: ["[n/1024][1024]f32 small"]}
    channels-flat: {program: images.channels_flat, arguments: ["[16][64][28][28]f32 small"]}
    channels-nested: {program: images.channels_nested, arguments: ["[16][64][28][28]f32 small"]}
    group-moments: {<<: *rounded, program: images.group_moments, arguments: ["[4][784][64]f32 range 8 12", "i64 = 8"]}

  row sums:
    row-sums-2: {<<: *row-sums, arguments: ["[n/2][2]f32 small"]}
    row-sums-16: {<<: *row-sums, arguments: ["[n/16][16]f32 small"]}
    row-sums-33: {<<: *row-sums, arguments: ["[n/33][33]f32 small"]}
    row-sums-1000: {<<: *row-sums, arguments: ["[n/1000][1000]f32 small"]}
    row-sums-4099: {<<: *row-sums, arguments: ["[n/4099][4099]f32 small"]}
    row-sums-2^15: {<<: *row-sums, arguments: ["[n/32768][32768]f32 small"]}
    row-sums-2^18: {<<: *row-sums, arguments: ["[n/262144][262144]f32 small"]}
    row-sums-2^21: {<<: *row-sums, arguments: ["[n/2097152][2097152]f32 small"]}

  scans:
    scan-i8: {program: scan_i8, power: 24, arguments: ["[n]i8 bits"]}
    scan-i32: {program: scan_i32, power: 24, arguments: ["[n]i32 bits"]}
    scan-f32: {program: scan_f32, power: 24, arguments: ["[n]f32 small"]}
    scan-i64: {program: scan_i64, power: 24, arguments: ["[n]i64 bits"]}
    scan-pair: {program: scan_pair, power: 23, arguments: [*odd, "[n]i32 bits"]}
    scan-matrix: {program: scan_matrix, power: 22, arguments: [*odd, "[n]i32 among -6 -2 0 4", "[n]i32 bits", *odd]}
    map-scan-map: {program: map_scan_map, power: 24, arguments: ["[n]i32 bits"]}

  row scans:
    row-scans-2: {<<: *row-scans, arguments: ["[n/2][2]i32 bits"]}
    row-scans-16: {<<: *row-scans, arguments: ["[n/16][16]i32 bits"]}
    row-scans-33: {<<: *row-scans, arguments: ["[n/33][33]i32 bits"]}
    row-scans-1000: {<<: *row-scans, arguments: ["[n/1000][1000]i32 bits"]}
    row-scans-4099: {<<: *row-scans, arguments: ["[n/4099][4099]i32 bits"]}
    row-scans-2^15: {<<: *row-scans, arguments: ["[n/32768][32768]i32 bits"]}
    row-scans-2^18: {<<: *row-scans, arguments: ["[n/262144][262144]i32 bits"]}
    row-scans-2^21: {<<: *row-scans, arguments: ["[n/2097152][2097152]i32 bits"]}

  softmax:
    softmax-128: {<<: *softmax, power: 23, arguments: ["[n/128][128]f32 normal"]}
    softmax-1023: {<<: *softmax, power: 23, arguments: ["[n/1023][1023]f32 normal"]}
    softmax-1024: {<<: *softmax, power: 23, arguments: ["[n/1024][1024]f32 normal"]}
    softmax-2^14: {<<: *softmax, arguments: ["[n/16384][16384]f32 normal"]}
    softmax-2^15: {<<: *softmax, arguments: ["[n/32768][32768]f32 normal"]}
    softmax-50257: {<<: *softmax, arguments: ["[n/50257][50257]f32 normal"]}
    softmax-2^18: {<<: *softmax, arguments: ["[n/262144][262144]f32 normal"]}

  normalisations:
    layer-norm-768: {<<: *layer-norm, power: 23, arguments: ["[n/768][768]f32 normal"]}
    layer-norm-1023: {<<: *layer-norm, power: 23, arguments: ["[n/1023][1023]f32 normal"]}
    layer-norm-2^14: {<<: *layer-norm, arguments: ["[n/16384][16384]f32 normal"]}
    layer-norm-2^18: {<<: *layer-norm, arguments: ["[n/262144][262144]f32 normal"]}
    layer-norm-backward:
      <<: *rounded
      program: rows.layer_norm_backward
      arguments: ["[4096][768]f32 normal", "[4096][768]f32 normal", "[768]f32 normal", "[4096]f32 normal", "[4096]f32 normal"]
    centre-sizes-first: {program: rows.sizes_first, arguments: ["i64 = 4", "i64 = 128", "i64 = 768", "[4][128][768]f32 small"]}
    centre-batch-of-one: {program: rows.batch_of_one, arguments: ["[1][512][768]f32 small"]}

  histograms:
    hist-16: {<<: *histogram, arguments: ["i64 = 16", "[n]i32 range 0 16"]}
    hist-16-equal: {<<: *histogram, arguments: ["i64 = 16", "[n]i32 among 7"]}
    hist-256: {<<: *histogram, arguments: ["i64 = 256", "[n]i32 range 0 256"]}
    hist-256-skewed: {<<: *histogram, arguments: ["i64 = 256", "[n]i32 zipf 256"]}
    hist-256-equal: {<<: *histogram, arguments: ["i64 = 256", "[n]i32 among 7"]}
    hist-8192: {<<: *histogram, arguments: ["i64 = 8192", "[n]i32 range 0 8192"]}
    hist-8192-skewed: {<<: *histogram, arguments: ["i64 = 8192", "[n]i32 zipf 8192"]}
    hist-8192-equal: {<<: *histogram, arguments: ["i64 = 8192", "[n]i32 among 7"]}
    hist-2^20: {<<: *histogram, arguments: ["i64 = 1048576", "[n]i32 range 0 1048576"]}
    hist-2^20-skewed: {<<: *histogram, arguments: ["i64 = 1048576", "[n]i32 zipf 1048576"]}
    hist-2^20-equal: {<<: *histogram, arguments: ["i64 = 1048576", "[n]i32 among 7"]}
    embedding-backward:
      program: rows.embedding_backward
      options: [--deterministic]
      arguments: ["i64 = 2048", "[1024]i64 range 0 2048", "[1024][768]f32 small"]

  filters:
    filter: {program: filter, power: 24, arguments: ["[n]i32 bits"]}
    filter-counted: {program: order.positives, power: 21, arguments: ["[n]i32 range -100 100"]}

  sorts:
    sort-keys: {program: order.sorted, power: 22, gpu_power: 26, arguments: ["[n]i32 bits"]}
    sort-8-values: {program: order.positions, power: 20, gpu_power: 26, arguments: ["[n]i64 range 0 8"]}
    sort-rows-256: {program: order.sorted_rows, power: 20, gpu_power: 26, arguments: ["[n/256][256]f32 normal"]}
    sort-rows-50257: {program: order.sorted_rows, arguments: ["[16][50257]f32 normal"]}
    sort-ragged-power: {program: parallel.sorted_segments, power: 16, gpu_power: 20, arguments: ["offsets power", "[n]i32 bits"]}
    sort-ragged-few: {program: parallel.sorted_segments, arguments: ["[4]i64 = 0 8192 8196 65536", "[65536]i32 range 0 1000000"]}
    top-50000: {program: order.largest, arguments: ["[4194304]f32 normal", "i64 = 50000"]}

  f32 products:
    product-square: {<<: *matmul, power: 20, gpu_power: 24, arguments: ["[side][side]f32 normal", "[side][side]f32 normal"]}
    product-1x4096x4096: {<<: *matmul, arguments: ["[1][4096]f32 normal", "[4096][4096]f32 normal"]}
    product-1x768x3072: {<<: *matmul, arguments: ["[1][768]f32 normal", "[768][3072]f32 normal"]}
    product-16x768x768: {<<: *matmul, arguments: ["[16][768]f32 normal", "[768][768]f32 normal"]}
    product-127x512x128: {<<: *matmul, arguments: ["[127][512]f32 normal", "[512][128]f32 normal"]}
    linear-16x768x768: {<<: *rounded, program: products.linear, arguments: ["[16][768]f32 normal", "[768][768]f32 normal"]}
    weight-gradient: {<<: *rounded, program: products.weight_gradient, arguments: ["[2048][64]f32 normal", "[2048][64]f32 normal"]}
    two-layers: {<<: *rounded, program: products.two_layers, arguments: ["[512][256]f32 normal", "[256][256]f32 normal", "[256][256]f32 normal"]}
    centred-product: {<<: *rounded, program: products.centred, arguments: ["[512][256]f32 normal", "[256][256]f32 normal"]}
    nearest: {<<: *rounded, program: products.nearest, arguments: ["[40][3]f32 normal", "[30000][3]f32 normal"]}
    triangular: {<<: *rounded, program: products.triangular, arguments: ["[4][64][64]f32 normal"]}
    experts: {<<: *rounded, program: products.experts, arguments: ["[512][256]f32 normal", "[512]i64 ascending 0 4", "[4][256][256]f32 normal"]}
    convolve-f32: {<<: *rounded, program: images.convolve_nested, arguments: ["[1][32][28][28]f32 normal", "[64][32][3][3]f32 normal"]}

  16-bit products:
    product-f16: {<<: *halves, program: tensor.product, arguments: ["[1024][1024]f16 normal", "[1024][1024]f16 normal"]}
    product-f16-odd: {<<: *halves, program: tensor.product, arguments: ["[1000][520]f16 normal", "[520][1001]f16 normal"]}
    batched-relu: {<<: *halves, program: tensor.batched_relu, arguments: ["[16][256][256]bf16 normal", "[16][256][256]bf16 normal", "[256]bf16 normal"]}
    convolve-f16: {<<: *halves, program: tensor.convolve, arguments: ["[4][56][56][64]f16 normal", "[64][3][3][64]f16 normal"]}
    causal-attention: {<<: *halves, program: tensor.causal_attention, arguments: [&head "[4][1024][64]f16 normal", *head, *head]}
    decode-attention: {<<: *halves, program: tensor.decode_attention, arguments: ["[32][64]f16 normal", &cache "[32][2048][64]f16 normal", *cache]}

  segment sums:
    segment-sums-tiny: {<<: *segment-sums, arguments: ["offsets tiny", "[n]f32 small"]}
    segment-sums-long: {<<: *segment-sums, arguments: ["offsets long", "[n]f32 small"]}
    segment-sums-power: {<<: *segment-sums, arguments: ["offsets power", "[n]f32 small"]}
    segment-sums-empty: {<<: *segment-sums, arguments: ["offsets empty", "[n]f32 small"]}
    segment-sums-half: {<<: *segment-sums, arguments: ["offsets half", "[n]f32 small"]}

  spmv:
    spmv-tiny: {<<: *spmv, arguments: ["offsets tiny", *node, "[n]f32 small", "[segments]f32 small"]}
    spmv-long: {<<: *spmv, arguments: ["offsets long", *node, "[n]f32 small", "[segments]f32 small"]}
    spmv-power: {<<: *spmv, arguments: ["offsets power", *node, "[n]f32 small", "[segments]f32 small"]}
    spmv-empty: {<<: *spmv, arguments: ["offsets empty", *node, "[n]f32 small", "[segments]f32 small"]}
    spmv-half: {<<: *spmv, arguments: ["offsets half", *node, "[n]f32 small", "[segments]f32 small"]}

  ragged scans:
    ragged-scan-tiny: {<<: *ragged-scan, arguments: ["offsets tiny", "[n]i32 bits"]}
    ragged-scan-long: {<<: *ragged-scan, arguments: ["offsets long", "[n]i32 bits"]}
    ragged-scan-power: {<<: *ragged-scan, arguments: ["offsets power", "[n]i32 bits"]}
    ragged-scan-empty: {<<: *ragged-scan, arguments: ["offsets empty", "[n]i32 bits"]}
    ragged-scan-half: {<<: *ragged-scan, arguments: ["offsets half", "[n]i32 bits"]}

  ragged softmax:
    ragged-softmax-tiny: {<<: *ragged-softmax, arguments: ["offsets tiny", *score]}
    ragged-softmax-long: {<<: *ragged-softmax, arguments: ["offsets long", *score]}
    ragged-softmax-power: {<<: *ragged-softmax, arguments: ["offsets power", *score]}
    ragged-softmax-empty: {<<: *ragged-softmax, arguments: ["offsets empty", *score]}
    ragged-softmax-half: {<<: *ragged-softmax, arguments: ["offsets half", *score]}

  graph search:
    bfs-step-tiny: {<<: *bfs-step, arguments: ["offsets tiny", *node, *level, "i32 = 1"]}
    bfs-step-long: {<<: *bfs-step, arguments: ["offsets long", *node, *level, "i32 = 1"]}
    bfs-step-power: {<<: *bfs-step, arguments: ["offsets power", *node, *level, "i32 = 1"]}
    bfs-step-empty: {<<: *bfs-step, arguments: ["offsets empty", *node, *level, "i32 = 1"]}
    bfs-step-half: {<<: *bfs-step, arguments: ["offsets half", *node, *level, "i32 = 1"]}

  few long rows:
    suffix-sums: {program: parallel.suffix_sums, arguments: [&two-rows "[2][65536]i32 range -9 10", "i64 = 3"]}
    part-sums: {program: parallel.part_sums, arguments: [*two-rows, "i64 = 1"]}
    few-updates: {program: parallel.few_updates, arguments: [*two-rows, "i64 = 3"]}
    logged: {program: parallel.logged, arguments: [*two-rows, "i64 = 3"]}
    some-rows: {program: parallel.some_rows, arguments: [*two-rows]}
    own-count: {program: parallel.own_count, arguments: ["[2][262144]i32 range -9 10"]}
    until-small: {program: parallel.until_small, arguments: ["[2][262144]i32 range 0 10"]}
    two-levels: {program: parallel.two_levels, arguments: ["[3]i64 = 0 2 3", "[3]i32 = 262144 3 262144"]}

  operators on arrays:
    sums-and-count: {program: parallel.sums_and_count, arguments: ["[4][32768]i32 range -9 10"]}
    cluster-totals: {program: parallel.cluster_totals, arguments: ["[256][512]i32 range -9 10", "[256]i64 range 0 10"]}
    matrix-products: {program: parallel.matrix_products, arguments: ["[262144][2][2]i32 invertible"]}
    column-scans: {program: parallel.column_scans, arguments: ["[262144][7]i32 range -9 10"]}

  loops:
    swaps: {program: loops.swaps, arguments: ["[65536]i32 range 0 99", "i64 = 32"]}
    next-row-if: {program: loops.next_row_if, arguments: ["[1024][64]i32 range 0 99", "i64 = 32"]}
    discounted: {<<: *rounded, program: loops.discounted, arguments: ["[1000][8]f32 normal"]}

  # heddle runs the IR that Futhark prints for futhark/nests.fut.
  nests:
    few-tiles: {program: nests.few_tiles, arguments: ["i64 = 16", "i64 = 64"]}
    zip-copy: {<<: *rounded, program: nests.zip_copy, arguments: ["[400000]f32 normal"]}
    small-rows: {program: nests.small_rows, arguments: ["[4][65536]f32 small"]}
    shared-row: {<<: *rounded, program: nests.shared_row, arguments: ["[343][100]f32 normal", "[343]i32 range 3 6"]}
    few-costly: {<<: *rounded, program: nests.few_costly, arguments: ["[40]f32 range 0 2", "[1062]f32 range 0 2"]}
    padded-block: {program: nests.padded_block, arguments: ["[1048576]u8 bits", "[131072]i64 range 0 1000000"]}
    row-sweep: {<<: *rounded, program: nests.row_sweep, arguments: ["[32768][115]f32 normal"]}

  small inputs:
    small-saxpy-2^10: {program: maps.saxpy, arguments: ["f32 = 2", "[1024]f32 small", "[1024]f32 small"]}
    small-sum-2^10: {program: sum, arguments: ["[1024]f32 small"]}
    small-sum-2^16: {program: sum, arguments: ["[65536]f32 small"]}
    small-scan-2^10: {program: scan_i32, arguments: ["[1024]i32 bits"]}
    small-scan-2^16: {program: scan_i32, arguments: ["[65536]i32 bits"]}
    small-softmax-2^10: {<<: *rounded, program: softmax, arguments: ["[8][128]f32 normal"]}
    small-softmax-2^16: {<<: *rounded, program: softmax, arguments: ["[64][1024]f32 normal"]}
    small-hist-2^16: {program: histogram, arguments: ["i64 = 256", "[65536]i32 range 0 256"]}
    small-filter-2^16: {program: filter, arguments: ["[65536]i32 bits"]}
    small-sort-2^10: {program: order.sorted, arguments: ["[1024]i32 bits"]}
    small-sort-2^16: {program: order.sorted, arguments: ["[65536]i32 bits"]}
    many-tensors:
      program: loops.many_tensors
      arguments: [&t1 "[768]f32 small", *t1, &t2 "[3072]f32 small", *t2, &t3 "[6912]f32 small", *t3,
                  &t4 "[12288]f32 small", *t4, &t5 "[19200]f32 small", *t5, &t6 "[27648]f32 small", *t6]
