// Integers that follow from an entry's argument sizes and scalars alone, as expressions that the
// host evaluates before a call. Null stands for a value that depends on data, and spreads.
#ifndef HEDDLE_PASSES_CONCRETIZE_TERM_H
#define HEDDLE_PASSES_CONCRETIZE_TERM_H

#include "ir/ir.h"

// Evaluation is checked: a term has no value where its op would fail, or where it would overflow.
typedef enum {
  TERM_CONSTANT,
  TERM_WORD,      // An argument word.
  TERM_SCALAR,    // A scalar op on integers, which wraps as it does in the program.
  TERM_SUM,       // a + b + c, which is not negative.
  TERM_PRODUCT,   // a * b
  TERM_QUOTIENT,  // a / b, which is exact, or -1 if b is 0.
  TERM_OR_ELSE,   // a, or b if a is -1. It is not negative.
  TERM_TALLY,     // a, plus 1 if b is -1. It is at most 1.
  TERM_BROADCAST, // a and b if they are equal, else the one that is not 1.
  TERM_EQUAL,     // a, which equals b.
  TERM_AT_MOST,   // a, which lies from 0 to b.
  TERM_SLICE,     // The length of a slice of size a, from b to c in steps of d.
} TermKind;

enum {
  MAX_TERM_OPERANDS = 4
};

// The op or the parameter that a message names.
typedef struct {
  const char *subject;
  Location location;
} Origin;

typedef struct SizeTerm {
  TermKind kind;
  Opcode code; // These three are a scalar op's.
  Scalar type;
  Scalar to;
  int64_t number;                               // A constant, or the position of a word.
  struct SizeTerm *operands[MAX_TERM_OPERANDS]; // Null past the last, and for a slice's open ends.

  Origin origin;
  bool is_size; // It has no value if it is negative.
  // It is checked inside a branch, a loop or a map, so a call may succeed though it has no value.
  bool is_conditional;
  bool is_needed;
  bool has_extent;                    // The key says whether it is 0, 1 or more.
  uint8_t slot;                       // Where evaluation leaves the value of one that is needed.
  uint8_t sources[MAX_TERM_OPERANDS]; // Its operands' slots, and 0 for those that it lacks.
} SizeTerm;

typedef VECTOR(SizeTerm *) SizeTerms;

// Makes terms. Equal expressions give the same term.
typedef struct {
  Arena *arena;
  Dictionary known;
  SizeTerms all;       // Each follows its operands.
  Origin origin;       // What new terms get.
  bool is_conditional; // The same, and those that are asked for again.
} TermPool;

SizeTerm *term_constant(TermPool *pool, int64_t constant);
SizeTerm *term_word(TermPool *pool, size_t position);
SizeTerm *term_binary(TermPool *pool, TermKind kind, SizeTerm *first, SizeTerm *second);
// Takes the kind, the operands and what a scalar op needs from `shape`.
SizeTerm *term_new(TermPool *pool, SizeTerm shape);
bool term_is_constant(const SizeTerm *term, int64_t constant);

// Gives the term its place in a list, which its operands have already.
void term_set_slot(SizeTerm *term, uint8_t slot);
// Fills in the slots of a list of terms. Returns the first that has no value, or null.
const SizeTerm *terms_evaluate(SizeTerms terms, const uint64_t *words, int64_t *slots);
// Why terms_evaluate stopped at this one.
const char *term_describe_failure(Arena *arena, const SizeTerm *term, const int64_t *slots);

#endif
