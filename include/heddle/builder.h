/* Building a program through calls. docs/embedding/front-end.md walks through an example.
 *
 * Every op of docs/using/ir.md has one form, and is named here as it is in text. So
 *
 *   scan(xs; init: 0) |a, b| { yield add(a, b) }
 *
 * is begin("scan", xs), label("init", zero), region(a, b), op("add", a, b), yield(sum), end(ys).
 *
 * The first error sticks: from then on every function does nothing and gives 0, and
 * heddle_builder_finish reports it. So nothing else needs checking. */
#ifndef HEDDLE_BUILDER_H
#define HEDDLE_BUILDER_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct heddle_builder heddle_builder;

/* A value, constant or function of one builder. 0 is none. */
typedef uint64_t heddle_ref;

/* Null if there is no memory, which the other functions take as a first error. */
heddle_builder *heddle_builder_new(heddle_context *context);
/* Verifies what has been built, and frees the builder whatever the outcome. On failure *program is
 * null, and the context has the first error and its location. */
heddle_status heddle_builder_finish(heddle_builder *builder, heddle_program **program);

/* The place in the front end's source that errors and remarks name for what is begun from now on.
 */
void heddle_build_location(heddle_builder *builder, const char *file, uint32_t line,
                           uint32_t column);
/* Marks the next op or function that is begun: "commutative", "unchecked", "sequential"... */
void heddle_build_attribute(heddle_builder *builder, const char *name);

/* Begins a function, which heddle_build_yield ends; the types of its results are inferred. After
 * that it can be called, as the first input of the op "call". */
heddle_ref heddle_build_function(heddle_builder *builder, const char *name, int is_entry);
/* Each size is an i64 constant, a size of an earlier parameter, or 0 for any size. `sizes` may be
 * null if all are 0, and so may `name`. */
heddle_ref heddle_build_parameter(heddle_builder *builder, const char *name, heddle_scalar scalar,
                                  const heddle_ref *sizes, size_t rank);

/* Constants are in scope everywhere. An integer or bool must fit its type, except that a u64 wraps,
 * and a float is rounded. Strings and types are for labels such as `message` and `to`. */
heddle_ref heddle_build_integer(heddle_builder *builder, heddle_scalar scalar, int64_t integer);
heddle_ref heddle_build_float(heddle_builder *builder, heddle_scalar scalar, double real);
heddle_ref heddle_build_string(heddle_builder *builder, const char *text);
heddle_ref heddle_build_type(heddle_builder *builder, heddle_scalar scalar);

/* An op is begun, given its labels and then its regions, and ended. Ops may be built in between. */
void heddle_build_begin(heddle_builder *builder, const char *op, const heddle_ref *inputs,
                        size_t count);
void heddle_build_label(heddle_builder *builder, const char *label, const heddle_ref *operands,
                        size_t count);
/* Opens the op's next region, and gives its parameters, of which there must be `count`. */
void heddle_build_region(heddle_builder *builder, heddle_ref *parameters, size_t count);
/* Closes the innermost region, or else the function. */
void heddle_build_yield(heddle_builder *builder, const heddle_ref *values, size_t count);
/* Gives the op's results, of which there must be `count`. */
void heddle_build_end(heddle_builder *builder, heddle_ref *results, size_t count);

/* Begins and ends an op that has one result, and no labels or regions. */
heddle_ref heddle_build_op(heddle_builder *builder, const char *op, const heddle_ref *inputs,
                           size_t count);

/* The type that has been inferred for a value. A size is an i64 value, in scope where that is. */
heddle_scalar heddle_ref_scalar(heddle_builder *builder, heddle_ref value);
size_t heddle_ref_rank(heddle_builder *builder, heddle_ref value);
heddle_ref heddle_ref_size(heddle_builder *builder, heddle_ref array, size_t axis);

#ifdef __cplusplus
}
#endif

#endif
