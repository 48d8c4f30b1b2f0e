// Integers that follow from an entry's argument sizes and scalars alone, as expressions that the
// host evaluates before a call. Null stands for a value that depends on data, and an expression
// with such an operand is null too.
#ifndef HEDDLE_PASSES_CONCRETIZE_SIZE_EXPR_H
#define HEDDLE_PASSES_CONCRETIZE_SIZE_EXPR_H

#include "ir/ir.h"

// Evaluation is checked: an expression has no value where its op would fail, or where it would
// overflow.
typedef enum {
  EXPR_CONSTANT,
  EXPR_WORD,      // An argument word.
  EXPR_SCALAR,    // A scalar op on integers, which wraps as it does in the program.
  EXPR_SUM,       // a + b + c, which is not negative.
  EXPR_PRODUCT,   // a * b
  EXPR_QUOTIENT,  // a / b, which is exact, or -1 if b is 0.
  EXPR_OR_ELSE,   // a, or b if a is -1. It is not negative.
  EXPR_TALLY,     // a, plus 1 if b is -1: it counts the sizes to infer, and is at most 1.
  EXPR_BROADCAST, // a and b if they are equal, else the one that is not 1.
  EXPR_EQUAL,     // a, which equals b.
  EXPR_AT_MOST,   // a, which lies from 0 to b.
  EXPR_SLICE,     // The length of a slice of size a, from b to c in steps of d.
} SizeExprKind;

enum {
  MAX_EXPR_OPERANDS = 4
};

// The op or the parameter that a message names.
typedef struct {
  const char *subject;
  Location location;
} SizeOrigin;

typedef struct SizeExpr {
  SizeExprKind kind;
  Opcode code; // These three are for EXPR_SCALAR.
  Scalar type;
  Scalar to;
  int64_t number;                               // A constant, or the position of a word.
  struct SizeExpr *operands[MAX_EXPR_OPERANDS]; // Null past the last, and for a slice's open ends.

  SizeOrigin origin;
  bool is_size; // It has no value if it is negative.
  // It is checked inside a branch, a loop or a map, so a call may succeed though it has no value.
  bool is_conditional;
  bool is_needed;                     // Some decision depends on it.
  bool has_extent;                    // The key says whether it is 0, 1 or more.
  uint8_t slot;                       // Where evaluation leaves the value of one that is needed.
  uint8_t sources[MAX_EXPR_OPERANDS]; // Its operands' slots, and 0 for those that it lacks.
} SizeExpr;

typedef VECTOR(SizeExpr *) SizeExprs;

// Makes expressions. Equal ones are the same pointer.
typedef struct {
  Arena *arena;
  Dictionary known;
  SizeExprs all;       // Each follows its operands.
  SizeOrigin origin;   // What new expressions get.
  bool is_conditional; // Is set on new expressions, and on old ones that are asked for again.
} SizeExprPool;

SizeExpr *expr_constant(SizeExprPool *pool, int64_t constant);
SizeExpr *expr_word(SizeExprPool *pool, size_t position);
SizeExpr *expr_binary(SizeExprPool *pool, SizeExprKind kind, SizeExpr *first, SizeExpr *second);
// `shape` has the kind and the operands, and a scalar op's code and types. Constants are folded.
SizeExpr *expr_new(SizeExprPool *pool, SizeExpr shape);
bool expr_is_constant(const SizeExpr *expr, int64_t constant);

// Gives the expression its place in a list, which its operands have already.
void expr_set_slot(SizeExpr *expr, uint8_t slot);
// Fills in the slots of a list of expressions. Returns the first that has no value, or null.
const SizeExpr *exprs_evaluate(SizeExprs exprs, const uint64_t *words, int64_t *slots);
// Why exprs_evaluate stopped at this one.
const char *expr_describe_failure(Arena *arena, const SizeExpr *expr, const int64_t *slots);

#endif
