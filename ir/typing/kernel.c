// Type rules for the ops that only the kernel level has.
#include "ir/hardware.h"
#include "ir/typing/checker.h"

enum {
  MAX_STATIC_BYTES = 1 << 19,
};

// An op that is no more than fixed scalar operands and results.
typedef struct {
  size_t operand_count;
  size_t result_count;
  Opcode code;
  Scalar operands[4];
  Scalar results[3];
} Signature;

static const Signature signatures[] = {
    {1, 0, OP_RETAIN, {SCALAR_PTR}, {0}},
    {1, 0, OP_RELEASE, {SCALAR_PTR}, {0}},
    {1, 1, OP_IS_UNIQUE, {SCALAR_PTR}, {SCALAR_BOOL}},
    {3, 0, OP_UPLOAD, {SCALAR_PTR, SCALAR_PTR, SCALAR_I64}, {0}},
    {3, 0, OP_COPY_BYTES, {SCALAR_PTR, SCALAR_PTR, SCALAR_I64}, {0}},
    {0, 0, OP_AWAIT_ARGUMENTS, {0}, {0}},
    {1, 0, OP_POLL, {SCALAR_I64}, {0}},
    {1, 1, OP_COUNTERS, {SCALAR_I64}, {SCALAR_PTR}},
    {1, 2, OP_DESCRIPTORS, {SCALAR_I64}, {SCALAR_PTR, SCALAR_U32}},
    {4, 1, OP_HEAP, {SCALAR_I64, SCALAR_I64, SCALAR_I64, SCALAR_I64}, {SCALAR_PTR}},
    {2, 0, OP_PRESERVE, {SCALAR_PTR, SCALAR_I64}, {0}},
    {0, 0, OP_BEGIN_TRIAL, {0}, {0}},
    {1, 0, OP_OVERWRITE, {SCALAR_PTR}, {0}},
    {0, 0, OP_END_TRIAL, {0}, {0}},
    {0, 1, OP_MULTIPROCESSORS, {0}, {SCALAR_I64}},
    {0, 1, OP_SHARED_LIMIT, {0}, {SCALAR_I64}},
    {1, 2, OP_RECIPROCAL, {SCALAR_I64}, {SCALAR_U64, SCALAR_U64}},
    {0, 1, OP_THREAD_ID, {0}, {SCALAR_I32}},
    {0, 1, OP_BLOCK_ID, {0}, {SCALAR_I32}},
    {0, 1, OP_BLOCK_COUNT, {0}, {SCALAR_I32}},
    {0, 1, OP_DYNAMIC_SHARED, {0}, {SCALAR_PTR}},
    {0, 0, OP_BARRIER, {0}, {0}},
    {0, 1, OP_HAS_FAILED, {0}, {SCALAR_BOOL}},
    {2, 1, OP_CLAIM, {SCALAR_PTR, SCALAR_I64}, {SCALAR_I64}},
    {2, 3, OP_RESERVE, {SCALAR_PTR, SCALAR_I64}, {SCALAR_I64, SCALAR_I32, SCALAR_I32}},
    {2, 1, OP_TICKET, {SCALAR_PTR, SCALAR_I32}, {SCALAR_I32}},
    {2, 1, OP_ARRIVE, {SCALAR_PTR, SCALAR_I32}, {SCALAR_BOOL}},
};

static const Types no_types = {0};

static void type_by_signature(Checker *checker) {
  for (size_t i = 0; i < COUNT_OF(signatures); i++) {
    const Signature *signature = &signatures[i];
    if (signature->code != checker->op->code) {
      continue;
    }
    expect_signature(checker, LABEL_NONE, signature->operands, signature->operand_count);
    for (size_t k = 0; k < signature->result_count; k++) {
      give_scalar(checker, signature->results[k]);
    }
    return;
  }
  type_error(checker, "has no type rule");
}

static void expect_pointer(const Checker *checker) {
  EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_PTR);
}

// At least one scalar, all of the type that it returns.
static Scalar expect_uniform(const Checker *checker, Label label) {
  Scalar scalar = expect_some(checker, label).at[0]->type.scalar;
  expect_scalars(checker, label, ANY_COUNT, CLASS_STORABLE);
  expect_all(checker, label, ANY_COUNT, scalar);
  return scalar;
}

static void expect_one_access(const Checker *checker, Scalar scalar, size_t count) {
  size_t bytes = count * scalar_bytes(scalar);
  if (bytes > VECTOR_BYTES || (bytes & (bytes - 1)) != 0) {
    type_error(checker, "no access has %zu bytes", bytes);
  }
}

static void type_offset(Checker *checker) {
  Scalar index = expect_count(checker, LABEL_NONE, 2).at[1]->type.scalar;
  EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_PTR,
                   scalar_is(index, CLASS_INTEGER) ? index : SCALAR_I64);
  expect_type(checker, LABEL_TYPE, CLASS_STORABLE);
  give_scalar(checker, SCALAR_PTR);
}

static void type_load(Checker *checker) {
  expect_pointer(checker);
  Scalar scalar = expect_type(checker, LABEL_TYPE, CLASS_STORABLE);
  int64_t count = 1;
  if (op_value(checker->op, LABEL_COUNT)) {
    const Value *written = expect_count(checker, LABEL_COUNT, 1).at[0];
    count = expect_literal(checker, LABEL_COUNT, written, 1, VECTOR_BYTES);
  }
  expect_one_access(checker, scalar, (size_t)count);
  for (int64_t i = 0; i < count; i++) {
    give_scalar(checker, scalar);
  }
}

static void type_table(Checker *checker) {
  expect_uniform(checker, LABEL_NONE);
  for (size_t i = 0; i < checker->op->operands.count; i++) {
    if (checker->op->operands.at[i]->kind != VALUE_LITERAL) {
      type_error(checker, "its operands must be literals");
    }
  }
  give_scalar(checker, SCALAR_PTR);
}

static Types expect_tuple(const Checker *checker) {
  return types_of(checker, expect_scalars(checker, LABEL_NONE, ANY_COUNT, CLASS_STORABLE));
}

static void type_attempt(Checker *checker) {
  expect_region(checker, no_types, expect_tuple(checker), false);
  give_all(checker, expect_tuple(checker));
}

static void type_atomic_update(Checker *checker) {
  expect_pointer(checker);
  Types element = {0};
  VECTOR_PUSH(checker->arena, &element, scalar_type(expect_type(checker, LABEL_TYPE, CLASS_DATA)));
  expect_region(checker, element, element, false);
}

static void expect_lanes(const Checker *checker, bool is_optional) {
  if (!is_optional || op_value(checker->op, LABEL_LANES)) {
    EXPECT_SIGNATURE(checker, LABEL_LANES, SCALAR_I32);
  }
}

static void type_collective(Checker *checker) {
  Opcode code = checker->op->code;
  expect_some(checker, LABEL_NONE);
  Types tuple = expect_tuple(checker);
  if (opcode_has_label(code, LABEL_LANES)) {
    expect_lanes(checker, code == OP_TEAM_REDUCE || code == OP_LOOK_BACK);
  }
  if (opcode_has_label(code, LABEL_INIT)) {
    Values neutral = expect_count(checker, LABEL_INIT, tuple.count);
    for (size_t i = 0; i < tuple.count; i++) {
      expect_like(checker, LABEL_INIT, neutral.at[i], tuple.at[i]);
    }
  }
  if (code == OP_LOOK_BACK) {
    EXPECT_SIGNATURE(checker, LABEL_AT, SCALAR_PTR, SCALAR_U32, SCALAR_I32);
    EXPECT_SIGNATURE(checker, LABEL_SEGMENT, SCALAR_BOOL, SCALAR_BOOL);
    if (op_value(checker->op, LABEL_RING)) {
      EXPECT_SIGNATURE(checker, LABEL_RING, SCALAR_I32, SCALAR_I32, SCALAR_PTR);
    }
  }
  expect_operator(checker, no_types, tuple);
  if (code == OP_MERGE_EQUAL) {
    EXPECT_SIGNATURE(checker, LABEL_AT, SCALAR_U64);
    give_scalar(checker, SCALAR_BOOL);
    give_scalar(checker, SCALAR_I32);
  }
  bool is_scan = code == OP_BLOCK_SCAN || code == OP_TEAM_SCAN;
  give_all(checker, is_scan ? types_concat(checker, tuple, tuple) : tuple);
}

void type_kernel_op(Checker *checker) {
  switch (checker->op->code) {
  case OP_OFFSET:
    type_offset(checker);
    break;
  case OP_LOAD:
    type_load(checker);
    break;
  case OP_STORE:
    expect_pointer(checker);
    expect_one_access(checker, expect_uniform(checker, LABEL_VALUES),
                      op_group(checker->op, LABEL_VALUES).count);
    break;
  case OP_LOCAL:
  case OP_SHARED:
    expect_literal(checker, LABEL_NONE, expect_count(checker, LABEL_NONE, 1).at[0], 0,
                   MAX_STATIC_BYTES);
    give_scalar(checker, SCALAR_PTR);
    break;
  case OP_TABLE:
    type_table(checker);
    break;
  case OP_ATTEMPT:
    type_attempt(checker);
    break;
  case OP_TURN:
    EXPECT_SIGNATURE(checker, LABEL_AT, SCALAR_PTR, SCALAR_BOOL);
    type_attempt(checker);
    break;
  case OP_ALLOCATE:
    expect_all(checker, LABEL_NONE, ANY_COUNT, SCALAR_I64);
    expect_type(checker, LABEL_TYPE, CLASS_STORABLE);
    give_scalar(checker, SCALAR_PTR);
    give_scalar(checker, SCALAR_PTR);
    break;
  case OP_READ:
    expect_pointer(checker);
    give_scalar(checker, expect_type(checker, LABEL_TYPE, CLASS_DATA));
    break;
  case OP_WRITE:
    expect_pointer(checker);
    expect_scalars(checker, LABEL_VALUE, 1, CLASS_DATA);
    break;
  case OP_SHUFFLE: {
    Scalar scalar = expect_scalars(checker, LABEL_NONE, 2, CLASS_DATA).at[0]->type.scalar;
    EXPECT_SIGNATURE(checker, LABEL_NONE, scalar, SCALAR_I32);
    give_scalar(checker, scalar);
    break;
  }
  case OP_ATOMIC:
    expect_pointer(checker);
    expect_string(checker, LABEL_KIND);
    give(checker, expect_scalars(checker, LABEL_VALUE, 1, CLASS_NUMBER).at[0]->type);
    break;
  case OP_ATOMIC_UPDATE:
    type_atomic_update(checker);
    break;
  case OP_LOCKED:
    expect_pointer(checker);
    expect_region(checker, no_types, no_types, false);
    break;
  case OP_WARP_BARRIER:
    expect_count(checker, LABEL_NONE, 0);
    expect_lanes(checker, true);
    break;
  case OP_WARP_REDUCE:
  case OP_TEAM_REDUCE:
  case OP_TEAM_SCAN:
  case OP_MERGE_EQUAL:
  case OP_BLOCK_REDUCE:
  case OP_BLOCK_SCAN:
  case OP_LOOK_BACK:
    type_collective(checker);
    break;
  default:
    type_by_signature(checker);
  }
}
