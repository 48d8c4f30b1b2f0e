/* libheddle: compiling nested data-parallel programs to PTX. docs/embedding/api.md is the manual.
 *
 * runtime.h has contexts and calls, and builder.h makes programs without text. */
#ifndef HEDDLE_HEDDLE_H
#define HEDDLE_HEDDLE_H

#include "builder.h"
#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A program takes the context's options and tuning values when it is first lowered or called.
 *   arch            the target of what is emitted or saved: sm_75 to sm_121; sm_90 by default
 *   deterministic   on or off
 *   math-library    a libdevice or libclc bitcode file; else $HEDDLE_MATH_LIBRARY, else a search
 *   specialize, variant-limit, cache, cache-folder, cache-bytes
 *                   see docs/using/dynamic-shapes.md */
heddle_status heddle_set_option(heddle_context *context, const char *name, const char *value);

/* Sets a value that is fixed when compiling, such as `scan`, or one that is read at launch.
 * Lowering or calling a program rejects a launch-time name that it does not have. */
heddle_status heddle_set_tuning(heddle_context *context, const char *name, const char *value);
/* Sets every value in the text of a tuning file. A program that lacks one passes over it, with a
 * warning, if some release has had that name. `file` is only a name for errors. */
heddle_status heddle_parse_tuning(heddle_context *context, const char *file, const char *text,
                                  size_t length);

typedef enum heddle_format {
  HEDDLE_FORMAT_HED,
  HEDDLE_FORMAT_FUTHARK
} heddle_format;

/* Parses and verifies a text. `file` is only a name for errors. On failure *program is null. */
heddle_status heddle_program_parse(heddle_context *context, heddle_format format, const char *file,
                                   const char *text, size_t length, heddle_program **program);

/* Runs the passes for the generic code, which is what makes remarks. Whatever needs that does it by
 * itself. The program stays as it was written. */
heddle_status heddle_program_lower(heddle_program *program);

/* Something that a pass did, or could not do. */
typedef struct heddle_remark {
  const char *pass;
  int is_missed;
  heddle_location location;
  const char *message;
} heddle_remark;

/* Returns 0 past the last remark. The strings live as long as the program. */
int heddle_program_remark(const heddle_program *program, size_t index, heddle_remark *remark);

/* The next three need no GPU. What they give is valid until the program's next one of them. */

typedef enum heddle_output {
  HEDDLE_OUTPUT_IR,      /* The program, as .hed text. */
  HEDDLE_OUTPUT_PTX,     /* One module with all kernels. */
  HEDDLE_OUTPUT_LLVM,    /* The same, as LLVM IR. */
  HEDDLE_OUTPUT_MANIFEST /* YAML: entries, types, kernels and tuning values. */
} heddle_output;

heddle_status heddle_program_emit(heddle_program *program, heddle_output output, const char **text);

/* An object file that needs only libheddle_rt, and a typed C header for it. `name` is a C
 * identifier, and starts every name in both. */
heddle_status heddle_program_emit_library(heddle_program *program, const char *name,
                                          const void **object, size_t *object_bytes,
                                          const char **header);

/* The generic code of every entry, with every kernel compiled, and the source level. */
heddle_status heddle_program_save(heddle_program *program, const void **saved, size_t *bytes);

/* Calls run the saved code or, where that cannot be used, compile the saved source. What is saved
 * holds native code, so load only what you would also run. On failure *program is null. */
heddle_status heddle_program_load(heddle_context *context, const void *saved, size_t bytes,
                                  heddle_program **program);

#ifdef __cplusplus
}
#endif

#endif
