// Greedy shrinking: any change that makes the program smaller and keeps the fault is kept.
#include "tools/generate/check.h"
#include "tools/generate/edit.h"
#include "tools/generate/span.h"

#include <string.h>

enum {
  CLEAR_EXCESS = 4
};

typedef struct {
  Arena *arena;
  const char *simulator;
  Program program;
  Verdict verdict;
  size_t op_count;
} Shrinker;

// A span that is far beyond its bound must stay so, or it could give way to a lesser fault.
static bool is_clearly_too_long(const Verdict *verdict) {
  return verdict->span > CLEAR_EXCESS * span_bound(verdict->cost);
}

static bool try_program(Shrinker *shrinker, Program program) {
  Verdict verdict = program_check(&program, shrinker->simulator);
  if (verdict.outcome != shrinker->verdict.outcome ||
      strcmp(verdict.checkpoint, shrinker->verdict.checkpoint) != 0 ||
      (is_clearly_too_long(&shrinker->verdict) && !is_clearly_too_long(&verdict))) {
    return false;
  }
  shrinker->program = program;
  shrinker->verdict = verdict;
  return true;
}

static bool shrink_size(Shrinker *shrinker, size_t which) {
  // A shorter row would only bring the span close to its bound, and hide how bad it is.
  if (shrinker->verdict.outcome == OUTCOME_LONG_SPAN && which == WIDE_LONG) {
    return false;
  }
  int64_t size = shrinker->program.sizes[which];
  const int64_t candidates[] = {1, 2, 3, 33, size / 2, size - size / 8};
  for (size_t i = 0; i < COUNT_OF(candidates); i++) {
    Program program = shrinker->program;
    program.sizes[which] = candidates[i];
    if (candidates[i] > 0 && candidates[i] < size && try_program(shrinker, program)) {
      return true;
    }
  }
  return false;
}

static bool try_edit(Shrinker *shrinker, size_t position, EditKind kind) {
  Arena scratch = {.trap = shrinker->arena->trap};
  Edited edited = program_edit(&scratch, &shrinker->program, position, kind);
  Program program = shrinker->program;
  program.text = edited.text;
  bool is_smaller = edited.text && (edited.op_count != shrinker->op_count
                                        ? edited.op_count < shrinker->op_count
                                        : strlen(edited.text) < strlen(shrinker->program.text));
  bool is_kept = is_smaller && try_program(shrinker, program);
  if (is_kept) {
    shrinker->program.text = arena_string(shrinker->arena, edited.text, strlen(edited.text));
    shrinker->op_count = edited.op_count;
  }
  arena_free(&scratch);
  return is_kept;
}

static bool shrink_op(Shrinker *shrinker, size_t position) {
  for (int kind = 0; kind < EDIT_KIND_COUNT; kind++) {
    if (try_edit(shrinker, position, (EditKind)kind)) {
      return true;
    }
  }
  return false;
}

static bool shrink_once(Shrinker *shrinker) {
  bool has_shrunk = false;
  for (size_t which = 0; which < SIZE_COUNT; which++) {
    while (shrink_size(shrinker, which)) {
      has_shrunk = true;
    }
  }
  for (size_t position = 0; position < shrinker->op_count; position++) {
    while (shrink_op(shrinker, position)) {
      has_shrunk = true;
    }
  }
  return has_shrunk;
}

Program program_shrink(Arena *arena, Program program, const char *simulator, Verdict *verdict) {
  bool needs_simulator = strcmp(verdict->checkpoint, CHECKPOINT_SIMULATOR) == 0;
  Shrinker shrinker = {arena, needs_simulator ? simulator : NULL, program, *verdict,
                       program_edit(arena, &program, SIZE_MAX, EDIT_ZERO).op_count};
  program.settings = (Settings){0};
  try_program(&shrinker, program);
  program = shrinker.program;
  program.tuning = 0;
  try_program(&shrinker, program);
  while (shrink_once(&shrinker)) {
  }
  *verdict = shrinker.verdict;
  return shrinker.program;
}
