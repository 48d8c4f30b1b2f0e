// The public builder. It checks what ir/builder.h takes on trust (names, order and scope), and
// leaves types to the type rules. It works in a module of its own, with a trap of its own that
// keeps the first error. Each function of the interface runs as one *step* under that trap.
#ifndef HEDDLE_API_BUILDER_STEP_H
#define HEDDLE_API_BUILDER_STEP_H

#include "api/program.h"
#include "ir/builder.h"

// What a heddle_ref stands for: a value or a function.
typedef struct {
  Value *value;
  Function *function;
} Referent;

// An op that has been begun and not ended.
typedef struct {
  Op *op;
  unsigned outer_flags;
} OpenOp;

struct heddle_builder {
  heddle_context *context;
  Trap trap;
  Module module;
  Arena arena;
  Builder cursor; // Its region is null between functions.
  VECTOR(Referent) referents;
  VECTOR(OpenOp) open;
  Map undecided_sizes; // Of the current function's loops.
  unsigned next_flags;
  bool is_next_checked;
};

// The arguments and result of any one function of the interface.
typedef struct {
  heddle_builder *builder;
  const char *name;
  heddle_scalar scalar;
  const heddle_ref *inputs;
  heddle_ref *outputs;
  size_t count;
  int64_t integer;
  double real;
  Location location;
  heddle_ref subject;
  uint64_t result;
} BuilderStep;

// step.c

// Gives the step's result. After any error it gives 0, and clears the outputs.
uint64_t take_step(void (*body)(void *step), BuilderStep step);
_Noreturn PRINTF_LIKE(2) void build_reject(heddle_builder *builder, const char *format, ...);
const char *require_name(const BuilderStep *step, const char *what);
Scalar require_scalar(const BuilderStep *step, ScalarClass classes, const char *expected);

// references.c

heddle_ref publish_referent(heddle_builder *builder, Referent referent);
heddle_ref publish_value(heddle_builder *builder, Value *value);
Referent referent_of(heddle_builder *builder, heddle_ref reference);
// Only the first takes a string or a type.
Value *any_value_of(heddle_builder *builder, heddle_ref reference);
Value *data_value_of(heddle_builder *builder, heddle_ref reference);
void require_list(const BuilderStep *step, const heddle_ref *list);
// The inputs from `first` on, which must be in scope.
Values read_inputs(const BuilderStep *step, size_t first,
                   Value *(*value_of)(heddle_builder *, heddle_ref));
void write_outputs(const BuilderStep *step, const Op *op, Values values, const char *what);

// attributes.c

// Returns the attributes of what is being begun, and lets #[unchecked] cover what is inside it.
Attributes take_attributes(heddle_builder *builder);
// Ends that cover, when the op or the function ends.
void restore_cover(heddle_builder *builder, unsigned outer_flags);

// functions.c

Function *current_function(heddle_builder *builder);
void require_no_function(heddle_builder *builder);
void end_function(heddle_builder *builder, Function *function);

#endif
