// What a pass is given. pipeline.c lists the passes, and runs each on the functions of its level.
#ifndef HEDDLE_PASSES_COMMON_PASS_H
#define HEDDLE_PASSES_COMMON_PASS_H

#include "ir/ir.h"
#include "kernels/settings.h"

typedef struct {
  Dictionary said; // The module's first remarks, by place and text.
  size_t indexed;
  Dictionary retracted; // By place and pass.
} RemarkIndex;

typedef struct {
  const char *name;
  Module *module;
  Arena *scratch; // Freed after each function, and by simplify_function.
  const Settings *settings;
  RemarkIndex remarks;
} Pass;

// remarks.c

// Records a remark, unless the same one is there already.
void pass_remark(Pass *pass, RemarkKind kind, Location location, const char *format, ...)
    PRINTF_LIKE(4);
// Takes back what an earlier pass said it missed at a place.
void pass_retract_misses(Pass *pass, const char *name, Location place);
// A pass that runs again may now do what it missed, so this drops what it said of that. The arena
// must last until pass_end_remarks.
void pass_begin_remarks(Pass *pass, Arena *arena);
void pass_end_remarks(Pass *pass);

#endif
