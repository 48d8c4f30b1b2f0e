#include "kernels/vocabulary/space.h"

#include "kernels/vocabulary/arithmetic.h"

static Scalar unsigned_like(const Value *value) {
  return scalar_unsigned(scalar_bytes(value->type.scalar));
}

static Division with_remainder(Kernel *k, Value *dividend, Value *divisor, Value *quotient) {
  Scalar scalar = dividend->type.scalar;
  quotient = cast(k, quotient, scalar);
  return (Division){quotient, sub(k, dividend, mul(k, quotient, cast(k, divisor, scalar)))};
}

// LLVM turns a division by a literal into a multiplication by itself.
static Division divide_plainly(Kernel *k, Value *dividend, Value *divisor) {
  Scalar bits = unsigned_like(dividend);
  divisor = max(k, divisor, 1);
  Value *quotient = divide(k, cast(k, dividend, bits), cast(k, divisor, bits));
  return with_remainder(k, dividend, divisor, quotient);
}

Division divide_by_reciprocal(Kernel *k, Value *dividend, Divisor by) {
  Scalar bits = unsigned_like(dividend);
  Value *number = cast(k, dividend, bits);
  Value *high = BINARY(k, OP_MUL_HI, add(k, number, number), by.multiplier);
  // The mask spares the backend from handling an oversized shift.
  Value *shift = bit_and(k, cast(k, by.shift, bits), 8 * scalar_bytes(bits) - 1);
  return with_remainder(k, dividend, by.divisor, shr(k, high, shift));
}

// A host value's multiplier and shift, for dividends of each width.
typedef struct {
  Host wide[2];
  Host narrow[2];
} Reciprocals;

static const Reciprocals *reciprocals_of(Kernel *k, Host divisor) {
  Reciprocals *found = map_get(&k->reciprocals, divisor.value);
  if (!found) {
    HostCode *host = k->host;
    Hosts wide = hosts_of(UNARY(host, OP_RECIPROCAL, i64(host, divisor)).value->op->results);
    // The upper half of the multiplier, rounded up, is exact for 31 bits as the whole is for 63.
    Host multiplier = add(host, u32(host, shr(host, wide.at[0], 32)), 1);
    multiplier = choose(host, le(host, i64(host, divisor), INT32_MAX), multiplier, 0);
    found = ARENA_NEW(k->arena, Reciprocals);
    *found = (Reciprocals){{wide.at[0], wide.at[1]}, {multiplier, u32(host, wide.at[1])}};
    map_put(&k->reciprocals, divisor.value, found);
  }
  return found;
}

Division divide_by_uniform(Kernel *k, Value *dividend, Host divisor) {
  if (divisor.value->kind == VALUE_LITERAL) {
    return divide_plainly(k, dividend, divisor.value);
  }
  const Reciprocals *reciprocals = reciprocals_of(k, divisor);
  const Host *pair = dividend->type.scalar == SCALAR_I32 ? reciprocals->narrow : reciprocals->wide;
  Divisor by = {imported(k, divisor), imported(k, pair[0]), imported(k, pair[1])};
  return divide_by_reciprocal(k, dividend, by);
}

Values indices_within(Kernel *k, Values sizes, Value *position) {
  Values indices = values_repeat(k->arena, position, sizes.count);
  for (size_t axis = sizes.count; axis-- > 1;) {
    Host size;
    Division division = find_argument(k, sizes.at[axis], &size)
                            ? divide_by_uniform(k, indices.at[axis], size)
                            : divide_plainly(k, indices.at[axis], sizes.at[axis]);
    indices.at[axis - 1] = division.quotient;
    indices.at[axis] = division.remainder;
  }
  for (size_t axis = 0; position->type.scalar == SCALAR_I32 && axis < sizes.count; axis++) {
    indices.at[axis] = widen(k, indices.at[axis]);
  }
  return indices;
}

Values indices_at(Kernel *k, Hosts sizes, Value *position) {
  return indices_within(k, imported_all(k, sizes), position);
}
