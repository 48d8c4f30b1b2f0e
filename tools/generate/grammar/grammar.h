// The grammar of random programs. Most of it works from the top down: asked for a type, it picks an
// op that can give that type, and asks for the op's operands. Statements work from the bottom up,
// and so bring in sizes that nobody asked for.
//
// Whatever the sizes, every program has one exact answer. Operators are associative on the values
// that they see, and colliding writes agree.
#ifndef HEDDLE_TOOLS_GENERATE_GRAMMAR_H
#define HEDDLE_TOOLS_GENERATE_GRAMMAR_H

#include "ir/builder.h"
#include "tools/generate/program.h"

enum {
  MAX_AXES = 4,
  PALETTE_SIZE = 3,
  MAX_PARTS = 2,
};

typedef enum {
  OPERATOR_BASIC,   // One commutative scalar op.
  OPERATOR_SHIFTED, // a + b - k, whose neutral element is k.
  OPERATOR_CAPPED,  // Unsigned addition that saturates, through a branch.
  OPERATOR_ARGMAX,
  // The rest do not commute.
  OPERATOR_LATEST, // The last operand that is not k.
  OPERATOR_AFFINE,
  OPERATOR_SEGMENTED,
  OPERATOR_PACKED_AFFINE, // The same as AFFINE, on the two elements of an array.
  OPERATOR_MATRIX,        // The product of square matrices.
} OperatorKind;

// An operator on a scalar or a pair, applied to each element of operands with the type's sizes.
typedef struct {
  OperatorKind kind;
  Opcode code;
  Type type;
  Value *constant; // k, which may be an array with one for each element.
  bool is_looped;  // It goes over arrays with a loop of updates instead of a map.
} OperatorPart;

// Independent operators side by side.
typedef struct {
  OperatorPart parts[MAX_PARTS];
  size_t part_count;
  bool commutes;
} RandomOperator;

typedef struct {
  Value *handle;
  const RandomOperator
      *combiner; // Null if contributions overwrite; they then all write `constant`.
  Value *constant;
} OpenAccumulator;

// What can be used at the cursor.
typedef struct {
  Values values;
  size_t outer_count; // How many of the values come from outside the cursor's region.
  Values sizes;
  OpenAccumulator accumulator;
  int64_t repeats;  // At most how often the cursor's region runs.
  Value *own;       // In a nest, an i64 that is not negative, and differs from element to element.
  Value *long_size; // In a wide program, the length of a long row, unless the cursor is in one.
} Available;

typedef struct {
  Builder builder;
  Arena *arena;
  Random random;
  Available scope;
  Map used;   // The values that something has picked.
  Map bounds; // From a size to the most that it can be.
  Map ranges; // From a position to the size that it is known to be below.
  Scalar palette[PALETTE_SIZE];
  uint64_t favourites; // A bit for each rule that this program picks far more often.
  int fuel;            // How many more ops the current statement may choose.
  int steps;           // The same, for the steps of the current nest.
  int depth;
  Failures failures;
  bool is_wide;
} Generator;

// scope.c
// True one time in `odds`.
bool chance(Generator *generator, size_t odds);
// A number from 0 to `count` - 1.
size_t choose(Generator *generator, size_t count);
// Whether to leave out what would keep an op from failing.
bool is_reckless(Generator *generator);
Value *number(Generator *generator, int64_t integer);
Values list_of(Generator *generator, Value *value);
// While this is on, the ops that are made get the attribute PINNED (see program.h).
void pin(Generator *generator, bool is_pinned);
// Makes a value available to later rules, and returns it.
Value *offer(Generator *generator, Value *value);
void offer_all(Generator *generator, Values values);
// The same for one that a rule is about to use.
Value *offer_used(Generator *generator, Value *value);
// Makes a size available for new arrays.
Value *offer_size(Generator *generator, Value *size, int64_t bound);
int64_t size_bound(const Generator *generator, const Value *size);
void set_bound(Generator *generator, Value *size, int64_t bound);
// Whether `count` values of the type can be made each time that the cursor's region runs.
bool is_affordable(const Generator *generator, Type type, int64_t count);
// Enters a region that runs up to `repeats` times. Assign what it returns to `scope` to leave.
Available enter_scope(Generator *generator, int64_t repeats);
// A value in scope that passes the test, or null. Recent and unused ones are the likeliest.
typedef bool (*ValueTest)(const Generator *generator, const Value *value, Type like);
Value *pick_value(Generator *generator, ValueTest test, Type like);
Value *pick_array(Generator *generator);
// A size for an affordable array of such rows.
Value *pick_size(Generator *generator, Type row);
Scalar pick_scalar(Generator *generator, ScalarClass classes);
Type pick_type(Generator *generator);
Type array_of(Generator *generator, Value *size, Type row);

// expressions.c
// Gives a value of exactly the type, or null if the rule does not apply.
typedef Value *(*GrammarRule)(Generator *generator, Type type);
// Computes something from a row of a nest, which is a vector of integers.
typedef Value *(*RowRule)(Generator *generator, Value *row);
// `need` may reuse a value, and `make` computes a new one.
Value *need(Generator *generator, Type type);
Value *make(Generator *generator, Type type);
Value *need_scalar(Generator *generator, Scalar scalar);
// An array with this many rows.
Value *need_rows(Generator *generator, Value *length);
// Mixes most of what the region has left unused into its result, so that a fault in it can show.
// The statement may be null.
Value *absorb_unused(Generator *generator, Value *result, Value *statement);
// Statements, and then a value that depends on them.
Value *make_body(Generator *generator, Type type);
Value *with_type(Generator *generator, Value *value, Type type);

// scalars.c
Value *make_literal(Generator *generator, Type type);
Value *make_arithmetic(Generator *generator, Type type);
Value *make_comparison(Generator *generator, Type type);
Value *make_conversion(Generator *generator, Type type);
Value *make_selection(Generator *generator, Type type);
// An i64 from `least` to `most`.
Value *need_between(Generator *generator, int64_t least, int64_t most);
// Turns any i64 into one from -1 to the size: a position that is sometimes just out of range.
Value *near_range(Generator *generator, Value *integer, Value *size);
Value *mix(Generator *generator, Value *scalar, Value *other);

// arrays.c
Value *emit_full(Generator *generator, Value *row, Values sizes);
Value *emit_iota(Generator *generator, Value *size);
// Any of the bounds may be null.
Value *emit_slice(Generator *generator, Value *array, size_t axis, Value *start, Value *stop,
                  Value *step);
Value *emit_concat(Generator *generator, Value *first, Value *second, size_t axis);
Value *make_element(Generator *generator, Type type);
Value *update_somewhere(Generator *generator, Value *array);
Value *make_update(Generator *generator, Type type);
Value *make_window_update(Generator *generator, Type type);
Value *make_filled(Generator *generator, Type type);
Value *make_rearranged(Generator *generator, Type type);
Value *make_flattened_digest(Generator *generator, Type type);
// An array with other sizes, which depend on the array's and on `amount` alone, from -2 to 3.
Value *resize(Generator *generator, Value *array, Value *amount);

// array_folds.c
// Reduces or scans this many rows of that width, or sorts them into bins.
Value *fold_arrays(Generator *generator, Value *length, Value *width);
Value *make_array_fold(Generator *generator);

// control.c
Value *make_branch(Generator *generator, Type type);
Value *make_loop(Generator *generator, Type type);
Value *make_call(Generator *generator, Type type);
Value *make_uneven_branch(Generator *generator, Value *array);
Value *make_growing_loop(Generator *generator, Value *array);

// divergence.c: control flow around steps, which differs between the elements of a nest.
// An i64 from `least` to `most` that differs in that way.
Value *own_between(Generator *generator, int64_t least, int64_t most);
Value *branch_around(Generator *generator, Value *row, RowRule rule);
Value *transform_in_loop(Generator *generator, Value *row);
Value *resize_in_loop(Generator *generator, Value *row);
Value *fold_in_loop(Generator *generator, Value *row);

// floats.c
Value *make_multiply_add(Generator *generator, Type type);
Value *make_scaled_and_shifted(Generator *generator, Type type);
Value *make_math_agreement(Generator *generator, Type type);

// guards.c
Value *make_guarded_shared_code(Generator *generator, Type type);

// hazards.c
Value *make_hazard(Generator *generator, Type type);

// irregular.c
// A bound for rows that are each handled `count` times.
int64_t pick_longest(Generator *generator, int64_t count);
// A row's own length, up to `longest`. Half of the time, most rows are empty or short.
Value *make_length(Generator *generator, Value *position, int64_t longest);
Value *make_irregular_map(Generator *generator, Type type);
Value *make_flat_map(Generator *generator);

// nests.c
// Opens the body of a map or the like, whose last input is an iota, with its rows in scope.
Available nest_enter(Generator *generator, Op *op);
// A scalar from a new row, which makes one more level of the nest.
Value *make_level(Generator *generator, Scalar scalar);
// A map that applies the rule to each row, and a flat_map. The rows are those of a matrix, or with
// no width have any lengths.
Value *emit_nest(Generator *generator, Value *count, Scalar scalar, Value *width, RowRule rule);
Value *emit_flat_nest(Generator *generator, Value *count, Scalar scalar, Value *width);
Value *make_nest(Generator *generator, Type type);
Value *make_flat_nest(Generator *generator);

// operators.c
OperatorPart pick_part(Generator *generator, Type type, bool must_commute);
// Its first operand has the type.
RandomOperator pick_operator(Generator *generator, Type type, bool must_commute);
// Operands with these leading sizes.
Values need_operands(Generator *generator, const RandomOperator *combiner, Values sizes);
// The same, but the first is given unless it is null.
Values complete_operands(Generator *generator, const RandomOperator *combiner, Values sizes,
                         Value *first);
Values emit_neutral(Generator *generator, const RandomOperator *combiner);
// Adds the operator as the op's next region.
void add_operator(Generator *generator, Op *op, const RandomOperator *combiner);

// parallel.c
// Applies a function to each scalar of a value.
typedef Value *(*Transform)(Generator *generator, Value *scalar, Value *other);
Value *transform_elements(Generator *generator, Value *value, Transform transform, Value *other);
// Opens a map's body, with its rows in scope.
Available map_enter(Generator *generator, Op *map);
// A reduction or a scan. Its other results stay in scope.
Value *emit_fold(Generator *generator, Opcode code, Values operands,
                 const RandomOperator *combiner);
// The same, of a vector by addition.
Value *emit_sum(Generator *generator, Opcode code, Value *vector);
Value *emit_histogram(Generator *generator, Values bins, Values values,
                      const RandomOperator *combiner);
Value *scatter_into(Generator *generator, Value *destination, Value *values);
Value *make_map(Generator *generator, Type type);
Value *make_reduce(Generator *generator, Type type);
Value *make_scan(Generator *generator, Type type);
Value *make_all_pairs(Generator *generator, Type type);
Value *make_scatter(Generator *generator, Type type);
Value *make_histogram(Generator *generator, Type type);
// The rule makes the code that contributes, and is given the type of a contribution.
Value *accumulate_around(Generator *generator, Type type, GrammarRule rule);
Value *make_accumulation(Generator *generator, Type type);
Value *make_stream(Generator *generator, Type type);
void make_contribution(Generator *generator);
Value *make_filter(Generator *generator, Value *array);
Value *make_resizing_map(Generator *generator, Value *array);
// A u32 that depends on a value's elements.
Value *digest(Generator *generator, Value *value);

// steps.c: what a nest does with a row. Each of these spends some of the generator's steps.
// Gives a row of the same type and length.
Value *transform_row(Generator *generator, Value *row);
// The same, of any length.
Value *resize_row(Generator *generator, Value *row);
// Gives a scalar of the row's type.
Value *fold_row(Generator *generator, Value *row);

// statements.c
void make_assertion(Generator *generator);
void emit_assertion(Generator *generator, Value *condition, Value *shown);
// Returns what it computed, if anything, which is still unused.
Value *make_statement(Generator *generator);

// wide.c
// Leaves what it computed unused.
void make_wide_statement(Generator *generator);

#endif
