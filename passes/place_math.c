// Gives each math function one library. The host's `exp` and the device's differ in their last
// bits, so an entry takes all of its calls of `exp` from one of them, whatever later passes hoist,
// defer or specialise.
//
//   top = exp(xs[0])                        top = #[on_device] exp(xs[0])
//   ys = map(xs) |x| {                      rate = log(base)
//     yield mul(exp(x), log(base))    =>    ys = map(xs) |x| {
//   }                                         yield mul(#[on_device] exp(x), rate)
//                                           }
//
// A function stays on the host if the host can compute every call of it from scalar arguments,
// sizes, and the counters of loops that launch kernels. Otherwise all of its calls are marked, and
// those that end up in host code run in a kernel of one thread. For the same reason, the compiler
// never folds these functions.
#include "ir/scalar.h"
#include "ir/walk.h"
#include "passes/passes.h"

// A bit for each scalar opcode.
typedef __uint128_t MathSet;

typedef struct {
  Arena *arena;
  const Region *body;
  Map callees;     // From a function to the MathSet of all that it reaches.
  Map host_values; // The scalars that the host computes without the device.
  Map host_loops;  // A set of ops.
  MathSet on_device;
} MathPlacement;

static MathSet math_in_region(MathPlacement *placement, const Region *region);

// The math functions that an op is or calls, leaving out its regions.
static MathSet own_math(MathPlacement *placement, const Op *op) {
  if (!op->callee) {
    bool is_math = opcode_is_scalar(op->code) &&
                   scalar_op_is_approximate(op->code, op->operands.at[0]->type.scalar);
    return is_math ? (MathSet)1 << op->code : 0;
  }
  MathSet *reached = map_get(&placement->callees, op->callee);
  if (!reached) {
    reached = ARENA_NEW(placement->arena, MathSet);
    *reached = math_in_region(placement, op->callee->body);
    map_put(&placement->callees, op->callee, reached);
  }
  return *reached;
}

static MathSet math_in_op(MathPlacement *placement, const Op *op) {
  MathSet math = own_math(placement, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    math |= math_in_region(placement, op->regions.at[i]);
  }
  return math;
}

static MathSet math_in_region(MathPlacement *placement, const Region *region) {
  MathSet math = 0;
  FOR_EACH_OP (op, region) {
    math |= math_in_op(placement, op);
  }
  return math;
}

static bool is_host_value(const MathPlacement *placement, const Value *value) {
  if (value_is_constant(value) || set_has(&placement->host_values, value)) {
    return true;
  }
  return !value_is_array(value) && value->kind != VALUE_RESULT &&
         value_region(value) == placement->body;
}

static bool has_arrays(const Op *op) {
  return values_contain_array(op->operands) || values_contain_array(op->results);
}

// Whether the host can compute the op without the device. Inside another op, only an expression
// that can be moved out of it qualifies.
static bool host_can_run(MathPlacement *placement, Op *op) {
  if (op->code == OP_SIZE) {
    return value_region(op->operands.at[0]) == placement->body;
  }
  bool is_movable = opcode_is_scalar(op->code) && op_is_speculatable(op);
  if ((op->parent != placement->body && !is_movable) || op_holds(op, has_arrays) ||
      (math_in_op(placement, op) & placement->on_device)) {
    return false;
  }
  Values used = op_free_values(placement->arena, op);
  for (size_t i = 0; i < used.count; i++) {
    if (!is_host_value(placement, used.at[i])) {
      return false;
    }
  }
  return true;
}

// Whether the op is a `for` that the host runs, to launch kernels.
static bool is_host_loop(const MathPlacement *placement, Op *op) {
  return op->code == OP_FOR && !op_has_flag(op, FLAG_SEQUENTIAL | FLAG_SEQUENTIAL_INNER) &&
         (op->parent == placement->body || set_has(&placement->host_loops, op->parent->parent)) &&
         op_contains_trait(op, TRAIT_PARALLEL);
}

// Finds what the host can compute, and gives the device each math function that it cannot.
static void place_region(MathPlacement *placement, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (host_can_run(placement, op)) {
      set_add_all(&placement->host_values, op->results);
      continue;
    }
    placement->on_device |= own_math(placement, op);
    if (is_host_loop(placement, op)) {
      set_add(&placement->host_loops, op);
      set_add(&placement->host_values, loop_body(op)->parameters.at[0]);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      place_region(placement, op->regions.at[i]);
    }
  }
}

// Moves the host's math functions, and what they need, out of an op that the device may run.
static void hoist_host_math(MathPlacement *placement, const Op *outer, Map *needed, Ops *hoisted) {
  for (size_t i = outer->regions.count; i-- > 0;) {
    FOR_EACH_OP_REVERSE (op, outer->regions.at[i]) {
      if (!set_has_any(&placement->host_values, op->results)) {
        hoist_host_math(placement, op, needed, hoisted);
      } else if (own_math(placement, op) || set_has_any(needed, op->results)) {
        set_add_all(needed, op->operands);
        op_remove(op);
        VECTOR_PUSH(placement->arena, hoisted, op);
      }
    }
  }
}

static void hoist_in_host_code(MathPlacement *placement, Region *region) {
  FOR_EACH_OP (op, region) {
    if (set_has(&placement->host_loops, op)) {
      hoist_in_host_code(placement, op->regions.at[0]);
      continue;
    }
    Ops hoisted = {0};
    hoist_host_math(placement, op, &(Map){.arena = placement->arena}, &hoisted);
    for (size_t i = hoisted.count; i-- > 0;) {
      op_insert(hoisted.at[i], region, op);
    }
  }
}

static bool mark(Op *op, void *state) {
  MathPlacement *placement = state;
  op->attributes.flags &= ~(unsigned)FLAG_ON_DEVICE;
  op->attributes.flags |= own_math(placement, op) & placement->on_device ? FLAG_ON_DEVICE : 0;
  return false;
}

// A function that is not an entry runs where its caller does. Giving the device one math function
// may make the operands of another unknown to the host, so the search repeats until nothing
// changes.
void pass_place_math(Pass *pass, Function *function) {
  Arena *arena = pass->scratch;
  MathPlacement placement = {arena, function->body, .callees.arena = arena,
                             .host_loops.arena = arena};
  if (!function->is_entry || math_in_region(&placement, function->body) == 0) {
    return;
  }
  MathSet earlier = 0;
  do {
    earlier = placement.on_device;
    placement.host_values = (Map){.arena = arena};
    place_region(&placement, function->body);
  } while (placement.on_device != earlier);
  hoist_in_host_code(&placement, function->body);
  walk_region(function->body, mark, &placement);
}
