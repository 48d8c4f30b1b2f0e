#include "backend/unroll.h"

#include "backend/emitter.h"
#include "ir/walk.h"

// Sizes count ops, as they are after unrolling.
enum {
  MAX_TURNS = 64,
  LIBRARY_CALL_SIZE = 16,
  COLLECTIVE_COPIES = 10, // How often a collective emits its operator, roughly.
  MAX_OPERATOR_SIZE = 48,
  MAX_BRANCHING_SIZE = 64,
  MAX_COMPUTE_SIZE = 256,
  MAX_MEMORY_SIZE = 1024,
  MAX_LOCAL_SIZE = 4096,
};

static size_t region_size(const Region *region);

// What a value that a loop carries or gives is before the first turn; null for any other value.
static const Value *initial_value(const Value *value) {
  bool is_parameter = value->kind == VALUE_PARAMETER;
  const Op *loop = is_parameter ? value->region->parent : value->op;
  if (!loop || !op_is_loop(loop)) {
    return NULL;
  }
  size_t counters = is_parameter && loop->code == OP_FOR;
  return loop_inits(loop).at[value->position - counters];
}

static bool starts_as_local(const Value *pointer) {
  const Value *base = pointer_base(pointer);
  while (initial_value(base)) {
    base = pointer_base(initial_value(base));
  }
  return value_defined_by(base, OP_LOCAL) != NULL;
}

// What a loop's body does that bears on unrolling it.
typedef struct {
  bool accesses_local;
  bool accesses_memory;
  bool branches;
} LoopContents;

// A branch between a short way and the division itself, which is one op of the program.
static bool is_way_to_divide(const Op *branch) {
  const Region *otherwise = branch->regions.at[1];
  return otherwise->first && otherwise->first == otherwise->last &&
         op_has_trait(otherwise->first, TRAIT_DIVIDES);
}

static bool note_contents(Op *op, void *state) {
  LoopContents *contents = state;
  if (op->code == OP_LOAD || op->code == OP_STORE) {
    contents->accesses_memory = true;
    contents->accesses_local |= starts_as_local(op_inputs(op).at[0]);
  }
  contents->branches |= (op->code == OP_IF && !is_way_to_divide(op)) || op->code == OP_WHILE;
  return contents->accesses_local;
}

// The most ops that the loop may become. `local` memory turns into registers only if its indices
// become constants, so a loop over that gets the most. Next come other accesses, which overlap in
// straight code. A body that branches gains little, and an outer loop would keep the invariants of
// all its copies in registers.
static size_t unrolling_budget(const Op *loop) {
  LoopContents contents = {0};
  walk_region(loop_body(loop), note_contents, &contents);
  if (contents.accesses_local) {
    return MAX_LOCAL_SIZE;
  }
  if (contents.branches) {
    return MAX_BRANCHING_SIZE;
  }
  return contents.accesses_memory ? MAX_MEMORY_SIZE : MAX_COMPUTE_SIZE;
}

// The number of turns if the loop is unrolled, and otherwise 0.
static size_t unrolled_turns(const Op *loop, size_t body_size) {
  const Value *count = op_inputs(loop).at[0];
  if (count->kind != VALUE_LITERAL || count->bits > MAX_TURNS) {
    return 0;
  }
  return count->bits * body_size <= unrolling_budget(loop) ? count->bits : 0;
}

static size_t op_size(const Op *op) {
  size_t inside = 0;
  for (size_t i = 0; i < op->regions.count; i++) {
    inside += region_size(op->regions.at[i]);
  }
  if (op->code == OP_FOR) {
    size_t turns = unrolled_turns(op, inside);
    return 1 + inside * (turns > 0 ? turns : 1);
  }
  if (op_operator(op)) {
    return COLLECTIVE_COPIES * (inside + op->results.count);
  }
  bool is_library =
      op_has_trait(op, TRAIT_LIBRARY) && scalar_is(op->results.at[0]->type.scalar, CLASS_FLOAT);
  return is_library ? LIBRARY_CALL_SIZE : 1 + inside;
}

static size_t region_size(const Region *region) {
  size_t size = 0;
  FOR_EACH_OP (op, region) {
    size += op_size(op);
  }
  return size;
}

bool loop_is_unrolled(const Op *loop) {
  return op_inputs(loop).at[0]->kind == VALUE_LITERAL &&
         unrolled_turns(loop, region_size(loop_body(loop))) > 0;
}

bool operator_is_unrolled(const Region *operator_region) {
  return region_size(operator_region) <= MAX_OPERATOR_SIZE;
}
