// The host chooses a team's threads and memory by the sizes in its body, some of which only the
// body computes. So the host repeats that code. Where it knows all the operands of an op it has the
// very value, and where one is a counter or is read from memory it has an interval:
//
//   for(k) |i| {                      i      is from 0 to k - 1
//     start = min(i, m)               start  is from 0 to min(k - 1, m)
//     segreduce(sub(m, start)) ...    the size is at most m
//   }
//
// Shared memory is laid out by these limits, so they hold even where arithmetic wraps round.
#include "kernels/team/internal.h"

#include "ir/analysis/counterparts.h"
#include "ir/scalar.h"

// No sum or product of two numbers up to this size wraps round.
#define MAX_SMALL (INT64_C(1) << 31)

enum {
  // The most ops that are followed back from a size.
  MAX_CHAIN = 64
};

// Of an i64. For another type they are both the value itself, or else null.
typedef struct {
  Host least;
  Host most;
} Bounds;

static Bounds exactly(Host value) {
  return (Bounds){value, value};
}

static bool is_exact(Bounds bounds) {
  return bounds.least.value && bounds.least.value == bounds.most.value;
}

static Bounds any_value(HostCode *host, Scalar scalar) {
  return scalar == SCALAR_I64 ? (Bounds){i64(host, INT64_MIN), i64(host, INT64_MAX)} : (Bounds){0};
}

// These bounds where the condition holds, and none elsewhere.
static Bounds provided(HostCode *host, Host condition, Host least, Host most) {
  return (Bounds){choose(host, condition, least, INT64_MIN),
                  choose(host, condition, most, INT64_MAX)};
}

// The min or the max of two bounds. A missing one stays a literal, so that it is seen to be
// missing.
static Host extreme(HostCode *host, Opcode code, Host a, Host b) {
  int64_t missing = code == OP_MIN ? INT64_MIN : INT64_MAX;
  bool is_missing = value_is_integer(a.value, missing) || value_is_integer(b.value, missing);
  return is_missing ? i64(host, missing) : BINARY(host, code, a, b);
}

static Bounds either_of(HostCode *host, Bounds a, Bounds b) {
  return (Bounds){extreme(host, OP_MIN, a.least, b.least), extreme(host, OP_MAX, a.most, b.most)};
}

static Host is_within(HostCode *host, Bounds a, int64_t least, int64_t most) {
  return both(host, ge(host, a.least, least), le(host, a.most, most));
}

// For an op that is least and greatest where each operand is at one of its ends.
static Bounds at_corners(HostCode *host, Opcode code, Host condition, Bounds a, Bounds b) {
  Bounds all = exactly(BINARY(host, code, a.least, b.least));
  all = either_of(host, all, exactly(BINARY(host, code, a.least, b.most)));
  all = either_of(host, all, exactly(BINARY(host, code, a.most, b.least)));
  all = either_of(host, all, exactly(BINARY(host, code, a.most, b.most)));
  return provided(host, condition, all.least, all.most);
}

// A quotient or a remainder of numbers that are not negative. A divisor of 0 fails its check.
static Bounds bound_division(HostCode *host, Opcode code, Bounds a, Bounds b) {
  Host has_natural_divisor = ge(host, b.least, 0);
  Host are_natural = both(host, ge(host, a.least, 0), has_natural_divisor);
  if (code == OP_MOD || code == OP_REM) {
    return provided(host, code == OP_MOD ? has_natural_divisor : are_natural, i64(host, 0), b.most);
  }
  Host least = divide(host, a.least, max(host, b.most, 1));
  return provided(host, are_natural, least, divide(host, a.most, max(host, b.least, 1)));
}

static Bounds bound_binary(HostCode *host, Opcode code, Bounds a, Bounds b) {
  Host is_left_small = is_within(host, a, -MAX_SMALL, MAX_SMALL);
  Host are_small = both(host, is_left_small, is_within(host, b, -MAX_SMALL, MAX_SMALL));
  switch (code) {
  case OP_MIN:
  case OP_MAX:
    return (Bounds){extreme(host, code, a.least, b.least), extreme(host, code, a.most, b.most)};
  case OP_ADD: {
    Host least = add(host, a.least, b.least);
    return provided(host, are_small, least, add(host, a.most, b.most));
  }
  case OP_SUB: {
    Host least = sub(host, a.least, b.most);
    return provided(host, are_small, least, sub(host, a.most, b.least));
  }
  case OP_MUL:
    return at_corners(host, code, are_small, a, b);
  case OP_SHL:
  case OP_SHR:
    return at_corners(host, code, both(host, is_left_small, is_within(host, b, 0, 31)), a, b);
  case OP_AND:
    return provided(host, ge(host, b.least, 0), i64(host, 0), b.most);
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_REM:
  case OP_MOD:
    return bound_division(host, code, a, b);
  default:
    return any_value(host, SCALAR_I64);
  }
}

// The host may run a division that the team never gets to, so it must not trap.
static Host repeat_on_host(HostCode *host, const Op *op, Values operands) {
  Builder *builder = host->builder;
  if (op->code == OP_CAST || op->code == OP_BITCAST) {
    return as_host(emit_with(builder, op->code, operands, LABEL_TO, op_group(op, LABEL_TO)));
  }
  if (op_has_trait(op, TRAIT_DIVIDES) && scalar_is(operands.at[1]->type.scalar, CLASS_INTEGER)) {
    operands.at[1] = choose(builder, eq(builder, operands.at[1], 0), 1, operands.at[1]);
  }
  return as_host(emit(builder, op->code, operands));
}

static Bounds bounds_of(Kernel *k, Team *team, Value *value);

static Bounds bound_scalar_op(Kernel *k, Team *team, const Op *op) {
  HostCode *host = k->host;
  Values inputs = op_inputs(op);
  Bounds *operands = ARENA_ARRAY(k->arena, Bounds, inputs.count);
  Values known = values_copy(k->arena, inputs);
  bool are_known = true;
  for (size_t i = 0; i < inputs.count; i++) {
    operands[i] = bounds_of(k, team, inputs.at[i]);
    known.at[i] = operands[i].least.value;
    are_known &= is_exact(operands[i]);
  }
  // The host's math library might give other bits than the device's.
  Scalar scalar = op->results.at[0]->type.scalar;
  if (are_known && !scalar_op_is_approximate(op->code, scalar)) {
    return exactly(repeat_on_host(host, op, known));
  }
  if (scalar == SCALAR_I64 && op->code == OP_SELECT) {
    return either_of(host, operands[1], operands[2]);
  }
  if (scalar == SCALAR_I64 && inputs.count == 2) {
    return bound_binary(host, op->code, operands[0], operands[1]);
  }
  return any_value(host, scalar);
}

static Bounds find_bounds(Kernel *k, Team *team, Value *value) {
  HostCode *host = k->host;
  Hosts known;
  if (find_on_host(k, VALUES(value), &known)) {
    return exactly(known.at[0]);
  }
  if (team->bounds_depth > MAX_CHAIN) {
    return any_value(host, value->type.scalar);
  }
  if (counter_limit(value)) {
    Host count = bounds_of(k, team, counter_limit(value)).most;
    return (Bounds){i64(host, 0), sub(host, max(host, count, 1), 1)};
  }
  if (value->op && opcode_is_scalar(value->op->code)) {
    return bound_scalar_op(k, team, value->op);
  }
  const Op *branch = value_defined_by(value_binder(value), OP_IF);
  if (branch && value->type.scalar == SCALAR_I64) {
    Bounds first = bounds_of(k, team, counterpart(value, branch->regions.at[0]->yields));
    return either_of(host, first,
                     bounds_of(k, team, counterpart(value, branch->regions.at[1]->yields)));
  }
  return any_value(host, value->type.scalar);
}

static Bounds bounds_of(Kernel *k, Team *team, Value *value) {
  Bounds *bounds = map_get(&team->bounds, value);
  if (!bounds) {
    bounds = ARENA_NEW(k->arena, Bounds);
    team->bounds_depth++;
    *bounds = find_bounds(k, team, value);
    team->bounds_depth--;
    map_put(&team->bounds, value, bounds);
  }
  return *bounds;
}

bool find_size_limits(Kernel *k, Team *team, Values sizes, Hosts *limits) {
  Values found = NO_VALUES;
  for (size_t i = 0; i < sizes.count; i++) {
    Value *most = bounds_of(k, team, sizes.at[i]).most.value;
    if (value_is_integer(most, INT64_MAX)) {
      return false;
    }
    VECTOR_PUSH(k->arena, &found, most);
  }
  *limits = hosts_of(found);
  return true;
}
