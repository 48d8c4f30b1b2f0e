// Evaluates keys, which happens on every call and so allocates nothing.
#include "passes/concretize/key.h"

#include <string.h>

void argument_words_add(Arena *arena, ArgumentWords *words, ArgumentShape argument) {
  if (argument.rank > 0) {
    VECTOR_PUSH(arena, words, 0);
  }
  VECTOR_PUSH(arena, words, argument.bits);
  for (size_t axis = 0; axis < argument.rank; axis++) {
    VECTOR_PUSH(arena, words, (uint64_t)argument.sizes[axis]);
  }
  for (size_t axis = 0; axis < argument.rank; axis++) {
    uint64_t dense = 1;
    for (size_t inner = axis + 1; inner < argument.rank; inner++) {
      dense *= (uint64_t)argument.sizes[inner];
    }
    VECTOR_PUSH(arena, words, argument.strides ? (uint64_t)argument.strides[axis] : dense);
  }
}

size_t decision_bytes(const Decision *decision) {
  return decision->kind == DECIDE_RESHAPE ? decision->terms.count : 1;
}

// The stride of a unit axis is never used, nor is anything of an empty array.
static ArgumentLayout classify_layout(const uint64_t *words, size_t rank) {
  const uint64_t *sizes = words + SIZE_WORDS;
  const uint64_t *strides = sizes + rank;
  bool is_dense = true;
  uint64_t expected = 1;
  for (size_t axis = rank; axis-- > 0;) {
    if (sizes[axis] == 0) {
      return LAYOUT_ALIGNED;
    }
    is_dense &= sizes[axis] == 1 || strides[axis] == expected;
    expected *= sizes[axis];
  }
  if (!is_dense) {
    return LAYOUT_STRIDED;
  }
  return words[ADDRESS_WORD] % ALIGNMENT_BYTES == 0 ? LAYOUT_ALIGNED : LAYOUT_DENSE;
}

static Extent classify_extent(int64_t size) {
  return size == 0 ? EXTENT_EMPTY : (size == 1 ? EXTENT_UNIT : EXTENT_LONGER);
}

static int64_t decided_size(const Decision *decision, const int64_t *slots, size_t position) {
  return slots[decision->terms.at[position]->slot];
}

// One of a reshape's two shapes, as it is read from the left.
typedef struct {
  size_t next;
  size_t end;
  uint64_t count; // Of the axes that have been read.
} Side;

// The side that is behind takes its next axis, and a run ends when they draw level.
static void number_runs(const Decision *decision, const int64_t *slots, uint8_t *bytes) {
  Side before = {0, decision->rank, 1};
  Side after = {decision->rank, decision->terms.count, 1};
  uint8_t run = 0;
  while (before.next < before.end || after.next < after.end) {
    bool is_before = before.next < before.end && before.count <= after.count;
    Side *side = is_before || after.next == after.end ? &before : &after;
    size_t position = side->next++;
    if (bytes[position] == EXTENT_LONGER) {
      bytes[position] += run;
      side->count *= (uint64_t)decided_size(decision, slots, position);
      run += before.count == after.count;
    }
  }
}

static void decide_reshape(const Decision *decision, const int64_t *slots, uint8_t *bytes) {
  bool is_empty = false;
  for (size_t i = 0; i < decision->terms.count; i++) {
    bytes[i] = (uint8_t)classify_extent(decided_size(decision, slots, i));
    is_empty |= bytes[i] == EXTENT_EMPTY;
  }
  if (is_empty) {
    memset(bytes, EXTENT_EMPTY, decision->rank);
  } else {
    number_runs(decision, slots, bytes);
  }
}

static void decide(const Decision *decision, const uint64_t *words, Key *key) {
  uint8_t *bytes = key->bytes + decision->offset;
  const int64_t *slots = key->slots;
  switch (decision->kind) {
  case DECIDE_RESULTS:
    *bytes = decided_size(decision, slots, 0) == 0;
    break;
  case DECIDE_LAYOUT:
    *bytes = (uint8_t)classify_layout(words + decision->word, decision->rank);
    break;
  case DECIDE_EXTENT:
    *bytes = (uint8_t)classify_extent(decided_size(decision, slots, 0));
    break;
  case DECIDE_UNIT:
    *bytes = decided_size(decision, slots, 0) == 1;
    break;
  case DECIDE_EXPAND:
    *bytes = decided_size(decision, slots, 0) != decided_size(decision, slots, 1);
    break;
  case DECIDE_RESHAPE:
    decide_reshape(decision, slots, bytes);
    break;
  }
}

size_t key_decision_count(const KeyPlan *plan, const uint8_t *key) {
  return key_has_empty_results(plan, key) ? 1 : plan->decisions.count;
}

bool key_evaluate(const KeyPlan *plan, const uint64_t *words, Key *key) {
  key->misfit = terms_evaluate(plan->terms, words, key->slots);
  if (key->misfit) {
    return false;
  }
  key->words[plan->key_bytes / sizeof(uint64_t)] = 0;
  for (size_t i = 0; i < plan->decisions.count; i++) {
    decide(plan->decisions.at[i], words, key);
  }
  if (key_has_empty_results(plan, key->bytes)) {
    memset(key->bytes + 1, 0, plan->key_bytes - 1);
  }
  return true;
}
