// The key of a variant: the decisions that an entry's code depends on, as one flat string of bytes.
// It says nothing else about sizes, so few keys serve all calls.
#ifndef HEDDLE_PASSES_CONCRETIZE_KEY_H
#define HEDDLE_PASSES_CONCRETIZE_KEY_H

#include "passes/concretize/term.h"
#include "support/words.h"

enum {
  // Decisions beyond these limits are left to the code, which bounds the cost of a call.
  MAX_KEY_BYTES = 256,
  MAX_KEY_TERMS = UINT8_MAX + 1,
  // The widest access that a kernel makes.
  ALIGNMENT_BYTES = 16,
};

// With the terms that each has, and the bytes that it gives.
typedef enum {
  DECIDE_RESULTS, // A term that is 0 if every result is empty. One bool, which clears all others.
  DECIDE_LAYOUT,  // No term. One ArgumentLayout.
  DECIDE_EXTENT,  // The size of a resized, constructed or top-k axis. One Extent.
  DECIDE_UNIT,    // The length of a reduction or a scan. One bool: whether it is 1.
  DECIDE_EXPAND,  // An axis's sizes before and after. One bool: whether they differ.
  DECIDE_RESHAPE, // The sizes before and after. For each an Extent, as below.
} DecisionKind;

typedef enum {
  LAYOUT_STRIDED,
  LAYOUT_DENSE,
  LAYOUT_ALIGNED // And dense.
} ArgumentLayout;

// A reshape's longer axes form runs, each with the same count of elements before and after, and as
// short as can be. An axis in run r has EXTENT_LONGER + r. Of an empty array, every axis before has
// EXTENT_EMPTY, whatever its size, and there are no runs.
typedef enum {
  EXTENT_EMPTY,
  EXTENT_UNIT,
  EXTENT_LONGER
} Extent;

typedef struct {
  DecisionKind kind;
  Origin origin;
  SizeTerms terms;
  SizeTerms guards; // Terms that only have to have values.
  size_t operand;   // Of a broadcast, from 1; otherwise 0.
  size_t axis;
  size_t rank;   // Of an argument, or of what is reshaped.
  size_t word;   // An argument's first.
  size_t offset; // Of its bytes in the key.
} Decision;

// What there is to decide about an entry, in program order.
typedef struct {
  VECTOR(Decision *) decisions;
  SizeTerms terms; // Only those that the decisions need, in the order of their slots.
  size_t key_bytes;
  size_t word_count;
} KeyPlan;

typedef struct {
  union {
    uint8_t bytes[MAX_KEY_BYTES];
    uint64_t words[MAX_KEY_BYTES / sizeof(uint64_t) + 1]; // The last is filled up with zeros.
  };
  // If the arguments have no key, since they would make an op fail: the term that shows it.
  const SizeTerm *misfit;
  int64_t slots[MAX_KEY_TERMS];
} Key;

typedef VECTOR(uint64_t) ArgumentWords;

// All that a key can depend on of an argument.
typedef struct {
  size_t rank;
  const int64_t *sizes;
  const int64_t *strides; // Null if it is dense.
  uint64_t bits;          // A scalar's value, or an array's address.
} ArgumentShape;

// For a call that is only imagined.
void argument_words_add(Arena *arena, ArgumentWords *words, ArgumentShape argument);

size_t decision_bytes(const Decision *decision);

// The words are laid out as in include/heddle/abi.h. Returns whether they have a key.
bool key_evaluate(const KeyPlan *plan, const uint64_t *words, Key *key);

static inline bool key_has_empty_results(const KeyPlan *plan, const uint8_t *key) {
  return plan->decisions.count > 0 && plan->decisions.at[0]->kind == DECIDE_RESULTS && key[0];
}

// Its upper bits are the good ones.
static inline uint64_t key_hash(const KeyPlan *plan, const Key *key) {
  uint64_t hash = 0;
  for (size_t i = 0; i * sizeof(uint64_t) < plan->key_bytes; i++) {
    hash = (hash ^ hash >> 32 ^ key->words[i]) * UINT64_C(0x9e3779b97f4a7c15);
  }
  return hash;
}

// How many of the plan's decisions the key has taken, from the first.
size_t key_decision_count(const KeyPlan *plan, const uint8_t *key);

// In words, each a remark of the pass `concretize`.
Remark key_describe_decision(Arena *arena, const Decision *decision, const uint8_t *key);
Remark key_describe_misfit(Arena *arena, const Key *key);
// Such as "n, size 1 of xs, groups". Null if no decision depends on a size or a scalar.
const char *key_describe_inputs(Arena *arena, const KeyPlan *plan);

#endif
