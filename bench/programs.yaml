# What `tools/dev bench --programs` measures. docs/using/programs.md describes the method.
#
#   futhark   the source, and with `entry` an entry other than main
#   heddle    the same program in heddle's own IR, if there is one
#   input     a file of Futhark values, or a list for `futhark dataset`: values, types to draw at
#             random, and options such as --f32-bounds=LOW:HIGH for those that follow

families:
  softmax: &softmax {futhark: futhark/softmax.fut, heddle: ../examples/softmax.hed}
  layer-norm: &layer-norm {futhark: futhark/layer_norm.fut, heddle: heddle/layer_norm.hed}

programs:
  softmax-64: {<<: *softmax, input: ["[65536][64]f32"]}
  softmax-1024: {<<: *softmax, input: ["[4096][1024]f32"]}
  softmax-8192: {<<: *softmax, input: ["[512][8192]f32"]}
  softmax-2M: {<<: *softmax, input: ["[2][2097152]f32"]}
  layer-norm-64: {<<: *layer-norm, input: ["[65536][64]f32"]}
  layer-norm-1024: {<<: *layer-norm, input: ["[4096][1024]f32"]}
  layer-norm-8192: {<<: *layer-norm, input: ["[512][8192]f32"]}
  layer-norm-2M: {<<: *layer-norm, input: ["[2][2097152]f32"]}
  matmul:
    futhark: futhark/matmul.fut
    heddle: ../examples/matmul.hed
    input: ["[1024][1024]f32", "[1024][1024]f32"]
  stencil:
    futhark: futhark/stencil.fut
    heddle: heddle/stencil.hed
    input: [4i64, "[1024][1024]f32"]
  tridiagonal:
    futhark: futhark/tridiagonal.fut
    heddle: heddle/tridiagonal.hed
    input: ["[4096][256]f32", --f32-bounds=3:4, "[4096][256]f32",
            --f32-bounds=0:1, "[4096][256]f32", "[4096][256]f32"]
