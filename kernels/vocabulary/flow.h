// Branches and loops, in host code or in a kernel. The C body of each runs once while compiling,
// and what it emits lands inside the branch or the loop.
//
// The variables of generated code are C variables. A branch or a loop lists those that its body
// assigns, and afterwards each stands for whichever value it has come to hold at run time:
//
//   Values total = neutral;
//   FOR (k, i, lane_id(k), count, WARP_SIZE, VAR(total)) {
//     IF (k, is_wanted(k, i), VAR(total)) {
//       total = combine(combiner, total, load_tuple(k, tile, i));
//     }
//   }
//
// A variable that is left out, and used after the closing brace, fails the verifier. A C `break` or
// `return` must not leave a body.
#ifndef HEDDLE_KERNELS_VOCABULARY_FLOW_H
#define HEDDLE_KERNELS_VOCABULARY_FLOW_H

#include "kernels/vocabulary/arithmetic.h"

// It takes a plain `else`, or an `else IF`. If the condition is a literal, only one arm is
// generated. A variable that both arms assign needs no value beforehand.
#define IF(code, condition, ...)                                                                   \
  for (Nesting nesting = branch_begin(BUILDER(code), VALUE(code, condition), VARS(__VA_ARGS__));   \
       branch_next(&nesting);)                                                                     \
    if (nesting.is_in_first_arm)

// for (counter = first; counter < end; counter += step), where the macro declares the counter.
#define FOR(code, counter, first, end, step, ...)                                                  \
  DECLARING(counter)                                                                               \
  for (Nesting nesting = loop_begin(BUILDER(code), &(counter), OPERANDS_3(code, first, end, step), \
                                    VARS(__VA_ARGS__));                                            \
       loop_next(&nesting);)

// for (; counter < end; counter += step), which leaves the counter at the first value that did not
// run. With a step of 0, it is the body that moves the counter on.
#define FOR_FROM(code, counter, end, step, ...)                                                    \
  for (Nesting nesting = loop_begin(BUILDER(code), &(counter),                                     \
                                    OPERANDS_3(code, counter, end, step), VARS(__VA_ARGS__));      \
       loop_next(&nesting);)

// FOR_FROM for threads whose counters are `ahead` of a common one. They stop together, before the
// first step that is not wholly below `end`, so that their accesses stay coalesced.
#define FOR_WHOLE_STEPS(code, counter, ahead, end, step, ...)                                      \
  FOR_FROM (code, counter, add(code, add(code, sub(code, end, step), ahead), 1), step, __VA_ARGS__)

// for (counter = 0; counter < count; counter++), which the backend may unroll.
#define REPEAT(code, counter, count, ...)                                                          \
  DECLARING(counter)                                                                               \
  for (Nesting nesting =                                                                           \
           repeat_begin(BUILDER(code), &(counter), VALUE(code, count), VARS(__VA_ARGS__));         \
       loop_next(&nesting);)

// The condition is generated once, from the variables as they are at the top of the loop.
#define WHILE(code, condition, ...)                                                                \
  for (Nesting nesting = while_begin(BUILDER(code), VARS(__VA_ARGS__));                            \
       while_next(&nesting, nesting.passes == 0 ? VALUE(code, condition) : NULL);)

// Lists a variable, which is a Value *, a Values or a Host.
// clang-format off
#define VAR(variable)                                                                              \
  _Generic((variable), Value *: value_variable, Values: tuple_variable, Host: host_variable)(&(variable))
// clang-format on

// The rest is what the macros are made of. Other block macros can be made of it too.

// Exactly one of the two is not null.
typedef struct {
  Value **value;
  Values *tuple;
} Var;

typedef VECTOR(Var) Vars;

typedef struct {
  Builder *builder;
  Op *op; // Null for a branch on a literal.
  Vars variables;
  unsigned passes;      // How often C has come to the head of the macro's loop.
  bool is_in_first_arm; // This and the next are for a branch.
  Values *before;       // What each variable held.
  Value **counter;      // This and the next are for a loop.
  Value *step;          // Null for REPEAT and WHILE.
} Nesting;

#define VARS(...)                                                                                  \
  ((Vars){(Var[]){{0}, __VA_ARGS__} + 1, sizeof((Var[]){{0}, __VA_ARGS__}) / sizeof(Var) - 1, 0})
// Runs the statement after it once, with a new variable in scope.
#define DECLARING(name) for (Value * (name) = NULL, **once = &(name); once; once = NULL)

Var value_variable(Value **value);
Var tuple_variable(Values *tuple);
Var host_variable(Host *host);
// What the variables hold, as one list, and the reverse.
Values variables_get(Arena *arena, Vars variables);
void variables_set(Arena *arena, Vars variables, Values values);

Nesting branch_begin(Builder *builder, Value *condition, Vars variables);
bool branch_next(Nesting *branch);
Nesting loop_begin(Builder *builder, Value **counter, const ScalarOperand bounds[3],
                   Vars variables);
Nesting repeat_begin(Builder *builder, Value **counter, Value *count, Vars variables);
bool loop_next(Nesting *loop);
Nesting while_begin(Builder *builder, Vars variables);
bool while_next(Nesting *loop, Value *condition);

#endif
