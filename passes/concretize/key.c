// Evaluates keys, and describes them. Evaluation happens on every call, so it allocates nothing.
#include "passes/concretize/key.h"

#include "support/text.h"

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
  return decision->kind == DECIDE_RESHAPE ? decision->exprs.count + decision->has_cut : 1;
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

static AxisExtent classify_extent(int64_t size) {
  return size == 0 ? EXTENT_EMPTY : (size == 1 ? EXTENT_UNIT : EXTENT_LONGER);
}

static int64_t decided_size(const Decision *decision, const int64_t *slots, size_t position) {
  return slots[decision->exprs.at[position]->slot];
}

// One of a reshape's two shapes, as it is read from the left.
typedef struct {
  size_t next;
  size_t end;
  uint64_t count; // The product of the sizes that have been read.
} ShapeCursor;

// Numbers the runs of a reshape. The shape that has covered fewer elements takes its next axis, and
// a run ends when both have covered the same.
static void number_runs(const Decision *decision, const int64_t *slots, uint8_t *bytes) {
  ShapeCursor before = {0, decision->rank, 1};
  ShapeCursor after = {decision->rank, decision->exprs.count, 1};
  uint8_t run = 0;
  while (before.next < before.end || after.next < after.end) {
    bool is_before = before.next < before.end && before.count <= after.count;
    ShapeCursor *side = is_before || after.next == after.end ? &before : &after;
    size_t position = side->next++;
    if (bytes[position] == EXTENT_LONGER) {
      bytes[position] += run;
      side->count *= (uint64_t)decided_size(decision, slots, position);
      run += before.count == after.count;
    }
  }
}

static uint8_t find_cut(const Decision *decision, const int64_t *slots) {
  int64_t left = decided_size(decision, slots, decision->exprs.count - 1);
  bool has_taken = false;
  for (size_t axis = decision->rank; axis-- > 0 && left > 1;) {
    int64_t size = decided_size(decision, slots, axis);
    if (left % size != 0) {
      return has_taken && size % left == 0 ? (uint8_t)(axis + 1) : 0;
    }
    left /= size;
    has_taken |= size > 1;
  }
  return 0;
}

static void decide_reshape(const Decision *decision, const int64_t *slots, uint8_t *bytes) {
  bool is_empty = false;
  for (size_t i = 0; i < decision->exprs.count; i++) {
    bytes[i] = (uint8_t)classify_extent(decided_size(decision, slots, i));
    is_empty |= bytes[i] == EXTENT_EMPTY;
  }
  if (is_empty) {
    memset(bytes, EXTENT_EMPTY, decision->rank);
  } else {
    number_runs(decision, slots, bytes);
  }
  if (decision->has_cut) {
    bytes[decision->exprs.count] = is_empty ? 0 : find_cut(decision, slots);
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
  case DECIDE_LOOPS:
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

// Whether its answer makes all later decisions moot.
static bool ends_key(const Decision *decision, const uint8_t *key) {
  return decision->kind == (key[decision->offset] ? DECIDE_RESULTS : DECIDE_LOOPS);
}

size_t key_decision_count(const KeyPlan *plan, const uint8_t *key) {
  for (size_t i = 0; i < plan->decisions.count; i++) {
    if (ends_key(plan->decisions.at[i], key)) {
      return i + 1;
    }
  }
  return plan->decisions.count;
}

bool key_evaluate(const KeyPlan *plan, const uint64_t *words, Key *key) {
  key->misfit = exprs_evaluate(plan->exprs, words, key->slots);
  if (key->misfit) {
    return false;
  }
  key->words[plan->key_bytes / sizeof(uint64_t)] = 0;
  for (size_t i = 0; i < plan->decisions.count; i++) {
    const Decision *decision = plan->decisions.at[i];
    decide(decision, words, key);
    if (ends_key(decision, key->bytes)) {
      memset(key->bytes + decision->offset + 1, 0, plan->key_bytes - decision->offset - 1);
      break;
    }
  }
  return true;
}

// Keys in words.

static const char PASS_NAME[] = "concretize";

static const char *const LAYOUT_WORDS[] = {
    [LAYOUT_STRIDED] = "is strided",
    [LAYOUT_DENSE] = "is contiguous, but not aligned to 16 bytes",
    [LAYOUT_ALIGNED] = "is contiguous and aligned",
};

static const char *const EXTENT_WORDS[] = {
    [EXTENT_EMPTY] = "is empty",
    [EXTENT_UNIT] = "has one element",
    [EXTENT_LONGER] = "has several elements",
};

// The axes of one of a reshape's shapes that have the same byte.
typedef struct {
  size_t count;
  const char *words; // Such as "axes 0, 2".
} AxisList;

static AxisList list_axes(Arena *arena, const uint8_t *bytes, size_t rank, size_t wanted) {
  Text numbers = {.arena = arena};
  size_t count = 0;
  for (size_t axis = 0; axis < rank; axis++) {
    if (bytes[axis] == wanted) {
      text_format(&numbers, "%s%zu", count++ > 0 ? ", " : "", axis);
    }
  }
  const char *noun = count == 1 ? "axis" : "axes";
  return (AxisList){count, arena_format(arena, "%s %s", noun, text_string(&numbers))};
}

static void add_step(Text *steps, const char *step) {
  text_format(steps, "%s%s", steps->length > 0 ? "; " : "", step);
}

static void describe_run(Text *steps, AxisList before, AxisList after) {
  const char *verb = "regroups";
  if (before.count == 1) {
    verb = after.count == 1 ? "keeps" : "splits";
  } else if (after.count == 1) {
    verb = "merges";
  }
  const char *link = before.count + after.count == 2 ? "as" : "into";
  add_step(steps, arena_format(steps->arena, "%s %s %s %s", verb, before.words, link, after.words));
}

static const char *describe_reshape(Arena *arena, const Decision *decision, const uint8_t *bytes) {
  size_t old_rank = decision->rank;
  size_t new_rank = decision->exprs.count - old_rank;
  const uint8_t *after = bytes + old_rank;
  Text steps = {.arena = arena};
  AxisList squeezed = list_axes(arena, bytes, old_rank, EXTENT_UNIT);
  if (bytes[0] == EXTENT_EMPTY) {
    const char *empty = list_axes(arena, after, new_rank, EXTENT_EMPTY).words;
    add_step(&steps, arena_format(arena, "gives an array that is empty along %s", empty));
  } else if (squeezed.count > 0) {
    add_step(&steps, arena_format(arena, "squeezes %s", squeezed.words));
  }
  for (size_t run = EXTENT_LONGER; run < EXTENT_LONGER + old_rank; run++) {
    AxisList before = list_axes(arena, bytes, old_rank, run);
    if (before.count > 0) {
      describe_run(&steps, before, list_axes(arena, after, new_rank, run));
    }
  }
  if (decision->has_cut && after[new_rank] > 0) {
    add_step(&steps, arena_format(arena, "cuts axis %d evenly", after[new_rank] - 1));
  }
  AxisList inserted = list_axes(arena, after, new_rank, EXTENT_UNIT);
  if (inserted.count > 0) {
    add_step(&steps, arena_format(arena, "inserts unit %s", inserted.words));
  }
  return text_string(&steps);
}

static const char *describe_expansion(Arena *arena, const Decision *decision, bool expands) {
  const char *operand =
      decision->operand > 0 ? arena_format(arena, " of operand %zu", decision->operand) : "";
  return arena_format(arena, "%s: axis %zu%s %s", decision->origin.subject, decision->axis, operand,
                      expands ? "expands" : "keeps its size");
}

static const char *describe_outcome(Arena *arena, const Decision *decision, const uint8_t *bytes) {
  const char *subject = decision->origin.subject;
  switch (decision->kind) {
  case DECIDE_RESULTS:
    return *bytes ? "every result is empty" : "some result has elements";
  case DECIDE_LAYOUT:
    return arena_format(arena, "%s %s", subject, LAYOUT_WORDS[*bytes]);
  case DECIDE_EXTENT:
    return arena_format(arena, "%s: axis %zu %s", subject, decision->axis, EXTENT_WORDS[*bytes]);
  case DECIDE_UNIT:
    return arena_format(arena, "%s: %s", subject,
                        *bytes ? "runs over one element" : "is not over a unit axis");
  case DECIDE_EXPAND:
    return describe_expansion(arena, decision, *bytes);
  case DECIDE_LOOPS:
    return *bytes ? "no broadcast changes the size of an array that a loop carries"
                  : "a broadcast may change the size of an array that a loop carries";
  case DECIDE_RESHAPE:
    break;
  }
  return arena_format(arena, "%s: %s", subject, describe_reshape(arena, decision, bytes));
}

Remark key_describe_decision(Arena *arena, const Decision *decision, const uint8_t *key) {
  return (Remark){REMARK_DONE, PASS_NAME, decision->origin.location,
                  describe_outcome(arena, decision, key + decision->offset)};
}

Remark key_describe_misfit(Arena *arena, const Key *key) {
  SizeOrigin origin = key->misfit->origin;
  const char *problem = expr_describe_failure(arena, key->misfit, key->slots);
  return (Remark){REMARK_MISSED, PASS_NAME, origin.location,
                  arena_format(arena, "%s: %s", origin.subject, problem)};
}

const char *key_describe_inputs(Arena *arena, const KeyPlan *plan) {
  Text names = {.arena = arena};
  for (size_t i = 0; i < plan->exprs.count; i++) {
    const SizeExpr *expr = plan->exprs.at[i];
    if (expr->kind == EXPR_WORD) {
      text_format(&names, "%s%s", names.length > 0 ? ", " : "", expr->origin.subject);
    }
  }
  return names.length > 0 ? text_string(&names) : NULL;
}
