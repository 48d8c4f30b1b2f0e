// The IR: SSA with nested regions, and one node shape for every op of every level.
//
// An array's type names an i64 value for each of its sizes. Where nothing in scope says what a size
// is (an argument's, or that of a branch whose arms differ), the array *owns* that size: binding
// the array binds the size too. Result types are always inferred, by the builder, so a pass that
// rebuilds code never edits a type. Two sizes are provably equal when they are the same value.
#ifndef HEDDLE_IR_IR_H
#define HEDDLE_IR_IR_H

#include "ir/ops.h"
#include "support/map.h"
#include "support/vector.h"
#include "support/words.h"

typedef struct Value Value;
typedef struct Op Op;
typedef struct Region Region;
typedef struct Function Function;

typedef VECTOR(Value *) Values;
typedef VECTOR(Op *) Ops;

// A list that lives until the end of the enclosing C block.
#define VALUES(...)                                                                                \
  ((Values){(Value *[]){__VA_ARGS__}, sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *), 0})
#define NO_VALUES ((Values){0})

enum {
  // Passes that put arrays inside others stop at MAX_SOURCE_RANK. The rest is for those that must
  // add an axis or two, such as one of chunks.
  MAX_RANK = MAX_SOURCE_RANK + 8,
};

// A scalar has no sizes.
typedef struct {
  Scalar scalar;
  Values sizes;
} Type;

typedef enum {
  VALUE_RESULT,
  VALUE_PARAMETER,
  VALUE_SIZE,    // Owned by an array, and defined where that is.
  VALUE_TOKEN,   // Says that its op has not failed. See ir/guards.h.
  VALUE_LITERAL, // Interned, like the next two, so equal ones are the same pointer.
  VALUE_STRING,  // Only after a label.
  VALUE_TYPE,    // Only after a label: stands for type.scalar.
} ValueKind;

struct Value {
  ValueKind kind;
  uint32_t id; // Unique in the module, in order of creation.
  Type type;
  const char *name; // A hint for the printer, or null. For a string, its text.
  uint64_t bits;    // Of a literal; for a string, its length; for a parameter, see ir/modest.h.
  Op *op;           // Of a result or a token.
  Region *region;   // Of a parameter.
  Value *owner;     // Of a size.
  size_t position;  // Among the results or the parameters; for a size, its axis.
};

// The attributes that mean something to heddle, with their spellings.
#define FLAGS(X)                                                                                   \
  X(UNCHECKED, "unchecked", 0) /* Set on each op that it covers. It relies on earlier asserts. */  \
  X(PROVED, "proved", 28)   /* On an access or a division that is safe where it is, unguarded. */  \
  X(TRUSTED, "trusted", 29) /* On a check that later code waits for, as it does for an assert. */  \
  X(QUIET, "quiet", 27)     /* On a check that may end its thread, but is never reported. */       \
  X(COMMUTATIVE, "commutative", 1)                                                                 \
  X(SEQUENTIAL, "sequential", 2)                                                                   \
  X(SEQUENTIAL_OUTER, "sequential_outer", 3)                                                       \
  X(SEQUENTIAL_INNER, "sequential_inner", 4)                                                       \
  X(STRICT, "strict", 5)                                                                           \
  X(NOINLINE, "noinline", 6)                                                                       \
  X(READ_ONLY, "read_only", 7)                                                                     \
  X(FOR_UPDATE, "for_update", 8) /* On a copy that is needless if no one else has the storage. */  \
  X(DENSE, "dense", 9) /* On a segmap whose point is to store what could have been a view. */      \
  X(TEAM, "team", 10)  /* On a segmap whose points each get a team of threads for its segops. */   \
  X(THREADS, "threads", 26)   /* On a segmap whose points are meant to get one thread each. */     \
  X(VERSIONS, "versions", 11) /* On an `if` whose second arm can always stand in for its first. */ \
  X(FALLBACK, "fallback",                                                                          \
    21) /* On an `if` whose first arm also runs if the second lacks memory. */                     \
  X(IN_BLOCK, "in_block", 12) /* On a sort or topk that blocks do, and then merge. */              \
  X(NO_THREAD_VERSION, "no_thread_version", 13)                                                    \
  X(NO_TEAM_VERSION, "no_team_version", 14)                                                        \
  X(RAGGED, "ragged", 16)     /* On a segop in a segmap, whose elements all threads share. */      \
  X(DISJOINT, "disjoint", 17) /* On an `open` whose places each get one contribution at most. */   \
  X(TEAM_VERSION, "team_version", 18) /* On a map that should have one, whatever is inside. */     \
  X(CONTENDED, "contended", 19)       /* On a store that other threads may make too; one wins. */  \
  X(TILED, "tiled", 20)               /* On a segmap whose threads share what their loop reads. */ \
  X(INTERLEAVED, "interleaved", 22)   /* On a segscan of a few segments that lie side by side. */  \
  X(LENT, "lent", 23)                 /* On an `open` whose windows threads take, and put back. */ \
  X(SUMMED, "summed", 24)       /* On a mul that only a sum uses, which need not round it. */      \
  X(ON_DEVICE, "on_device", 25) /* On a math function or a call that the host must not run. */

enum {
#define X(name, spelling, bit) FLAG_##name = 1 << (bit),
  FLAGS(X)
#undef X
  // The location came from #[loc(...)], and so is printed.
  FLAG_LOCATED = 1 << 15,
  COMPILER_FLAGS = FLAG_TEAM | FLAG_VERSIONS | FLAG_FALLBACK | FLAG_IN_BLOCK | FLAG_RAGGED |
                   FLAG_DISJOINT | FLAG_LENT | FLAG_TILED | FLAG_INTERLEAVED | FLAG_THREADS |
                   FLAG_QUIET,
  SCHEDULE_FLAGS = FLAG_SEQUENTIAL | FLAG_SEQUENTIAL_OUTER | FLAG_SEQUENTIAL_INNER |
                   FLAG_NO_THREAD_VERSION | FLAG_NO_TEAM_VERSION | FLAG_TEAM_VERSION,
};

typedef struct {
  unsigned flags;
  Location location;
  const char *hints; // Other attributes as they print, such as "#[unroll] #[bound(3)]", or null.
} Attributes;

typedef VECTOR(Location) Places;

struct Op {
  Opcode code;
  Attributes attributes;
  Values operands; // The positional ones, then each label's in the table's order.
  uint32_t group_ends[MAX_LABELS + 1];
  Values guards; // The tokens of the ops that must succeed before it runs.
  Values results;
  Value *token; // Null if nothing relies on it.
  VECTOR(Region *) regions;
  Function *callee;
  const Places *places; // Of a call of shared code, or null; see ir/places.h. They are not printed.
  Region *parent;
  Op *previous;
  Op *next;
};

struct Region {
  Values parameters;
  Op *first;
  Op *last;
  Values yields;
  Op *parent; // Null for a function's body.
  Function *function;
};

struct Function {
  struct Module *module;
  const char *name;
  Attributes attributes;
  // Written #[level(segop)] or #[level(kernel)]. The type rule of `reshape` depends on it, so a
  // pass that lowers a function sets it first.
  Level level;
  bool is_entry;
  uint32_t threads; // Written #[kernel(256)]: a kernel's block size. 0 for other functions.
  // The names of the kernels that are equal to this one, and that it replaces. Under the JIT it may
  // run as any of them. They are not printed.
  VECTOR(const char *) aliases;
  Region *body;
  // The declared results, as binders: a size is a literal, is one that the parameters bind, or is
  // owned by this result or an earlier one. At the source level, sizes of arguments and results
  // that are not owned are checked on each call; lower levels check with explicit ops.
  Values results;
  // What an entry is being specialised for, or null. It is not printed. See ir/specialization.h.
  const struct Specialization *specialization;
  // The words of a call that a user asks about, for remarks on it, or null. They are not printed.
  const uint64_t *described_arguments;
  // Of a launcher that is not lowered yet, and so has no code. See passes/lower/outline.h.
  const struct Outline *outline;
  bool is_simplified; // At the kernel level, where no pass but `simplify` changes code.
  unsigned hazards;   // What ir/guards.c has found a call of it to risk, or 0 before it has looked.
};

typedef enum {
  REMARK_DONE,
  REMARK_MISSED
} RemarkKind;

// What a pass did or could not do, for `heddle explain`.
typedef struct {
  RemarkKind kind;
  const char *pass;
  Location location;
  const char *message;
} Remark;

// Calls never form a cycle.
typedef struct Module {
  Arena arena;
  Trap *trap;
  VECTOR(Function *) functions;
  VECTOR(Remark) remarks;
  Dictionary constants;
  uint32_t value_count;
  // If not null, `lower` puts here the segops that may never run, in place of lowering them.
  struct Module *outlines;
} Module;

// The body may remove or move the current op.
#define FOR_EACH_OP(op, region)                                                                    \
  for (Op * (op) = (region)->first, *op##_next = (op) ? (op)->next : NULL; (op);                   \
       (op) = op##_next, op##_next = (op) ? (op)->next : NULL)
#define FOR_EACH_OP_REVERSE(op, region)                                                            \
  for (Op * (op) = (region)->last, *op##_next = (op) ? (op)->previous : NULL; (op);                \
       (op) = op##_next, op##_next = (op) ? (op)->previous : NULL)

// A module must stay at one address.
void module_init(Module *module, Trap *trap);
void module_free(Module *module);
Function *module_find_function(const Module *module, const char *name);

Value *module_literal(Module *module, Scalar scalar, uint64_t bits);
Value *module_string(Module *module, const char *text, size_t length);
Value *module_type(Module *module, Scalar scalar);
// A new value, with its own copy of the sizes. It owns each size that is null in `type`.
Value *value_new(Module *module, ValueKind kind, Type type);
// Makes a parameter own a size that it has so far taken from elsewhere.
void value_own_size(Module *module, Value *array, size_t axis);

Values values_slice(Values values, size_t start, size_t count);
Values values_drop(Values values, size_t count);
Values values_copy(Arena *arena, Values values);
Values values_concat(Arena *arena, Values first, Values second);
Values values_repeat(Arena *arena, Value *value, size_t count);
void values_append(Arena *arena, Values *values, Values more);
bool values_equal(Values first, Values second);
bool values_contain(Values values, const Value *value);
bool values_contain_any(Values values, Values wanted);
bool values_contain_array(Values values);
// Removes the first `count` from a list, and returns them.
Values values_take(Values *values, size_t count);
void set_add_all(Map *set, Values values);
bool set_has_any(const Map *set, Values values);

static inline size_t value_rank(const Value *value) {
  return value->type.sizes.count;
}
static inline bool value_is_array(const Value *value) {
  return value_rank(value) > 0;
}
static inline Value *value_size(const Value *value, size_t axis) {
  return value->type.sizes.at[axis];
}
static inline Type scalar_type(Scalar scalar) {
  return (Type){.scalar = scalar};
}

// The value whose definition defines this one: its owner if it is an owned size, and else itself.
static inline Value *value_binder(const Value *value) {
  return value->kind == VALUE_SIZE ? value->owner : (Value *)value;
}

static inline bool value_is_token(const Value *value) {
  return value->kind == VALUE_TOKEN;
}

bool value_owns_size(const Value *array, size_t axis);
// Whether it is a literal, a string or a type, and so in scope everywhere.
bool value_is_constant(const Value *value);
// The value of an integer or bool literal.
int64_t value_integer(const Value *literal);
bool value_is_integer(const Value *value, int64_t integer);
// The op that gives the value, if it has this code; otherwise null.
Op *value_defined_by(const Value *value, Opcode code);
// The region that defines the value, or null for a constant.
Region *value_region(const Value *value);
// Whether the value is defined in the region or the op's regions, at any depth.
bool value_is_inside(const Value *value, const Region *region);
bool value_is_inside_op(const Value *value, const Op *op);
bool any_is_inside_op(Values values, const Op *op);

// The type of what is left after indexing the leading axes.
Type type_row(Type type, size_t axes);
Type type_array_of(Arena *arena, Values outer_sizes, Type row);
// Such as "[n][3][?]f32", for messages.
const char *type_describe(Arena *arena, Type type);

const char *op_name(const Op *op);
// What a failed check of the op is blamed on: its name, unless a `coerce` gives another.
const char *op_subject(const Op *op);
bool op_has_trait(const Op *op, Traits traits);
bool op_has_flag(const Op *op, unsigned flags);
bool opcode_has_label(Opcode code, Label label);
// The operands after a label, which are none if it is left out. LABEL_NONE is the positional ones.
Values op_group(const Op *op, Label label);
Values op_inputs(const Op *op);
// The first operand after a label, or null.
Value *op_value(const Op *op, Label label);
// The literal after `axis`, or 0 if that is left out.
size_t op_axis(const Op *op);
// Appends to the operands after a label that the op has.
void op_add(Module *module, Op *op, Label label, Values values);
// Takes an op out of its region, and puts one in before `before`, or at the end if that is null.
void op_remove(Op *op);
void op_insert(Op *op, Region *region, Op *before);

// For `for` and `while`: the initial values, the body, and a region's parameters less the counter.
Values loop_inits(const Op *loop);
Region *loop_body(const Op *loop);
Values loop_carried(const Region *region);
// Which of them a parameter is. It must not be the counter.
size_t carried_position(const Value *parameter);
// Whether a carried value is its initial one after every iteration.
bool loop_keeps_value(const Op *loop, size_t position);
// Whether a carried array provably has its initial size along an axis after every iteration.
bool loop_keeps_size(const Op *loop, size_t position, size_t axis);

bool op_is_loop(const Op *op);
// Whether it is an update or an update_view. The op may be null.
bool op_is_update(const Op *op);
// Whether it is an add or a sub. The op may be null.
bool op_is_addition(const Op *op);
// Whether it is an assert or a check.
bool op_is_guard(const Op *op);
// Whether it is an assert, or a call, which may hold one.
bool op_may_assert(const Op *op);
// Whether it is a scalar op that becomes a call to the math library, or a loop as long.
bool op_calls_library(const Op *op);
// The arrays that an op of the segop level overwrites, if it is not a loop.
Values op_destinations(const Op *op);
// Whether the result of an op of the segop level is in its first operand's memory, unchanged.
bool op_gives_alias(const Op *op);
bool op_is_segop(const Op *op);
// Whether it is a sort or a topk.
bool op_is_ordering(const Op *op);
// Whether it is a segop, a sort or a topk: the ops that the host runs as kernels.
bool op_is_kernel(const Op *op);
// Whether it only computes a scalar, reads one from an array, or is a branch that gives no array.
// What is inside the branch is not looked at.
bool op_is_scalar_code(const Op *op);
bool op_is_inside_segop(const Op *op);
// The region that combines two operands, or null if the op has none.
Region *op_operator(const Op *op);
// The op, if an operator's result at this position is just one scalar op on its two operands there,
// in either order. Otherwise null.
const Op *operator_component(const Region *combine, size_t position);
// What a segscan runs on each scanned element.
Region *scan_last_region(const Op *segscan);
// The arrays that a segfilter packs.
Values filter_packed_results(const Op *segfilter);
// How many indices name a bin, in an op that opens an accumulator.
size_t op_index_count(const Op *op);
// The size or count that a segop's index or a loop's counter stays below, or null.
Value *counter_limit(const Value *value);
// A count k that may be negative becomes the size max(k, 0). This gives k for such a size, and any
// other as it is.
Value *unclamped(Value *size);
// Whether its first operand is an accumulator.
bool op_uses_accumulator(const Op *op);
// The `open` or `accumulate` that an accumulator belongs to.
Op *accumulator_scope(const Value *accumulator);
// How many 64-bit descriptors a look-back over these scalars needs for each tile: one for every 32
// bits, where each scalar starts a new word.
size_t look_back_words(Values scalars);

#endif
