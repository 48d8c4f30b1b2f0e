/* Variants: code that is specialised for the decisions that a call's sizes lead to, such as which
 * axes broadcast. Calls choose and compile them by themselves; these functions list them, and
 * compile them early. See docs/using/dynamic-shapes.md.
 *
 * Arguments here only describe a call. Of an array, the sizes and the strides are read, and `data`
 * only for its alignment, if it is on the device. Scalars are read, and must be on the host. */
#ifndef HEDDLE_VARIANTS_H
#define HEDDLE_VARIANTS_H

#include "heddle.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct heddle_variant {
  int is_generic;
  heddle_remark cause; /* Why the code that the entry already had would not do. */
  size_t decision_count;
  const heddle_remark *decisions; /* Its key, in words. */
  /* How often LLVM has run for it: once for its host code, and once for each version's host code
   * and each kernel. What came from the disk cache or from another variant does not count. */
  size_t compilations;
} heddle_variant;

/* An entry's variants in the order of their first use, and then its generic code, if that has been
 * used. Returns 0 past the last. The strings live as long as the program. */
int heddle_program_variant(const heddle_program *program, const char *entry, size_t index,
                           heddle_variant *variant);

/* Compiles the code that such a call would use, with every kernel that it might launch, for the
 * open device or else for the option `arch`. It is kept in the program and in the disk cache.
 * Arguments that would make an op fail are HEDDLE_FAILED, with an error that names the op and the
 * sizes. If that op is in a branch, a loop or a map, it may never run, so they get the generic
 * code. */
heddle_status heddle_program_precompile(heddle_program *program, const char *entry,
                                        const heddle_value *arguments, size_t argument_count);
/* The same for each call in a YAML list. `file` is only a name for errors. */
heddle_status heddle_program_precompile_list(heddle_program *program, const char *file,
                                             const char *text, size_t length);

/* For inspection: makes the passes, and so the program's remarks, kernels and emitted text, give
 * the variant for these arguments in place of the generic code. What the passes have left is right
 * only for arguments with the same key, so the program can no longer be saved, made a library or
 * asked for its results' sizes. It does nothing if the options rule out variants. */
heddle_status heddle_program_specialize(heddle_program *program, const char *entry,
                                        const heddle_value *arguments, size_t argument_count);

#ifdef __cplusplus
}
#endif

#endif
