# What `tools/dev bench` measures. docs/using/performance.md describes the method.
#
#   kind      which limits on bytes, launches and spills apply: see driver/verdicts.py
#   program   names heddle/PROGRAM.hed (or else that example) and futhark/PROGRAM.fut
#   cub       the compositions cub/NAME.cu to try, if not just PROGRAM; the best one is shown
#   row       makes each array a matrix with rows of this length
#   bins      is passed before the arrays, as an i64
#   lengths   cuts the elements into segments, whose offsets are passed first: see driver/segments.py
#   arrays    one for each argument. Its elements are random bits, unless they are drawn `among`
#             a list, or lie `below` a power of two. With segments, there is one `per` element,
#             segment or call; it may be a segment's number, and `of_longest` fixes that segment's
#   tolerance by what share of itself each f32 of the result may differ, above 2^24 elements
#
# Floats are small integers, so that every order of adding them gives the same bits. Factors are
# odd and matrices have odd determinants, so that long products do not decay to 0.

elements:
  i8: &i8 {type: i8}
  i32: &i32 {type: i32}
  i64: &i64 {type: i64}
  f32: &f32 {type: f32, among: [-8, -5, -2, -1, 1, 2, 5, 8]}
  odd: &odd {type: i32, among: [-7, -3, -1, 1, 3, 5, 9, 11]}
  even: &even {type: i32, among: [-6, -2, 0, 4]}
  equal: &equal {type: i32, among: [7]}
  node: &node {type: i32, is_segment_number: true}

families:
  row-scans: &row-scans {kind: scan, program: row_scans, arrays: [*i32]}
  row-sums: &row-sums {kind: reduction, program: row_sums, arrays: [*f32]}
  column-sums: &column-sums {kind: reduction, program: column_sums, arrays: [*f32]}
  # CUB keeps up to 256 bins in shared memory. A global atomic for each key would count as less
  # work, but only because counts cannot show millions of atomics queueing for a few addresses.
  few-bins: &few-bins {kind: histogram, program: histogram, cub: [histogram_even]}
  some-bins: &some-bins {<<: *few-bins, cub: [histogram_even, histogram_atomic]}
  # CUB's own histogram would give every block a copy of all the bins: gigabytes in all.
  many-bins: &many-bins {kind: large histogram, program: histogram, cub: [histogram_atomic]}
  segment-sums: &segment-sums {kind: segmented sum, program: segment_sums, arrays: [*f32]}
  spmv: &spmv {kind: irregular, program: spmv, arrays: [*node, *f32, {<<: *f32, per: segment}]}
  ragged-scan: &ragged-scan {kind: irregular, program: ragged_scan, arrays: [*i32]}
  # Every weight is 1 or 0, however `exp` rounds, so a sum of them is exact up to 2^24. Beyond that
  # each addition errs by 3.4e-8 of the sum, as a standard deviation. Joining 2^17 parts one after
  # another, the worst that a GPU would do with 2^27 elements, errs by 1.3e-5. This allows 8 times that.
  ragged-softmax: &ragged-softmax
    kind: irregular
    program: ragged_softmax
    arrays: [{type: f32, among: [3, -200]}]
    tolerance: 1.0e-4
  # Half of the nodes are in the frontier, and the one with the most edges is among them.
  bfs-step: &bfs-step
    kind: irregular
    program: bfs_step
    arrays:
      - *node
      - {type: i32, per: segment, among: [-1, 0, 1, 1], of_longest: 1}
      - {type: i32, per: call, among: [1]}

workloads:
  scan-i8: {kind: scan, program: scan_i8, arrays: [*i8]}
  scan-i32: {kind: scan, program: scan_i32, arrays: [*i32]}
  scan-f32: {kind: scan, program: scan_f32, arrays: [*f32]}
  scan-i64: {kind: scan, program: scan_i64, arrays: [*i64]}
  scan-pair: {kind: scan, program: scan_pair, arrays: [*odd, *i32]}
  scan-matrix: {kind: scan, program: scan_matrix, arrays: [*odd, *even, *i32, *odd]}
  map-scan-map: {kind: scan, program: map_scan_map, arrays: [*i32]}

  sum: {kind: reduction, program: sum, arrays: [*f32]}
  argmax: {kind: reduction, program: argmax, arrays: [*i32]}

  row-scans-2: {<<: *row-scans, row: 2, cub: [row_scans_by_key, row_scans_by_thread]}
  row-scans-16: {<<: *row-scans, row: 16, cub: [row_scans_by_key, row_scans_by_thread]}
  row-scans-33: {<<: *row-scans, row: 33, cub: [row_scans_by_key, row_scans_by_thread]}
  row-scans-1000: {<<: *row-scans, row: 1000, cub: [row_scans_by_key]}
  row-scans-2^15: {<<: *row-scans, row: 32768, cub: [row_scans_by_key]}
  row-scans-2^21: {<<: *row-scans, row: 2097152, cub: [row_scans_by_key, row_scans_by_call]}

  row-sums-2: {<<: *row-sums, row: 2, cub: [row_sums_by_key, row_sums_by_thread]}
  row-sums-16: {<<: *row-sums, row: 16, cub: [row_sums_by_key, row_sums_by_thread]}
  row-sums-33: {<<: *row-sums, row: 33, cub: [row_sums_by_key, row_sums_by_thread]}
  row-sums-1000: {<<: *row-sums, row: 1000, cub: [row_sums_by_key, row_sums_by_block]}
  row-sums-2^15: {<<: *row-sums, row: 32768, cub: [row_sums_by_block]}
  row-sums-2^21: {<<: *row-sums, row: 2097152, cub: [row_sums_by_block, row_sums_by_call]}

  column-sums-16: {<<: *column-sums, row: 16}
  column-sums-1024: {<<: *column-sums, row: 1024}

  hist-16: {<<: *few-bins, bins: 16, arrays: [{type: i32, below: 16}]}
  hist-16-equal: {<<: *few-bins, bins: 16, arrays: [*equal]}
  hist-256: {<<: *few-bins, bins: 256, arrays: [{type: i32, below: 256}]}
  hist-256-equal: {<<: *few-bins, bins: 256, arrays: [*equal]}
  hist-8192: {<<: *some-bins, bins: 8192, arrays: [{type: i32, below: 8192}]}
  hist-8192-equal: {<<: *some-bins, bins: 8192, arrays: [*equal]}
  hist-2^20: {<<: *many-bins, bins: 1048576, arrays: [{type: i32, below: 1048576}]}
  hist-2^20-equal: {<<: *many-bins, bins: 1048576, arrays: [*equal]}

  filter: {kind: filter, program: filter, arrays: [*i32]}

  segment-sums-tiny: {<<: *segment-sums, lengths: tiny}
  segment-sums-long: {<<: *segment-sums, lengths: long}
  segment-sums-power: {<<: *segment-sums, lengths: power}
  segment-sums-empty: {<<: *segment-sums, lengths: empty}
  segment-sums-half: {<<: *segment-sums, lengths: half}

  spmv-tiny: {<<: *spmv, lengths: tiny}
  spmv-long: {<<: *spmv, lengths: long}
  spmv-power: {<<: *spmv, lengths: power}
  spmv-empty: {<<: *spmv, lengths: empty}
  spmv-half: {<<: *spmv, lengths: half}

  ragged-scan-tiny: {<<: *ragged-scan, lengths: tiny}
  ragged-scan-long: {<<: *ragged-scan, lengths: long}
  ragged-scan-power: {<<: *ragged-scan, lengths: power}
  ragged-scan-empty: {<<: *ragged-scan, lengths: empty}
  ragged-scan-half: {<<: *ragged-scan, lengths: half}

  ragged-softmax-tiny: {<<: *ragged-softmax, lengths: tiny}
  ragged-softmax-long: {<<: *ragged-softmax, lengths: long}
  ragged-softmax-power: {<<: *ragged-softmax, lengths: power}
  ragged-softmax-empty: {<<: *ragged-softmax, lengths: empty}
  ragged-softmax-half: {<<: *ragged-softmax, lengths: half}

  bfs-step-tiny: {<<: *bfs-step, lengths: tiny}
  bfs-step-long: {<<: *bfs-step, lengths: long}
  bfs-step-power: {<<: *bfs-step, lengths: power}
  bfs-step-empty: {<<: *bfs-step, lengths: empty}
  bfs-step-half: {<<: *bfs-step, lengths: half}
