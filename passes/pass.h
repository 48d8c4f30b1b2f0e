// What a pass is given. pipeline.c lists the passes, and runs each on the functions of its level.
#ifndef HEDDLE_PASSES_PASS_H
#define HEDDLE_PASSES_PASS_H

#include "ir/ir.h"

typedef enum {
  SCAN_SINGLE_PASS,
  SCAN_TWO_PASS
} ScanAlgorithm;

// Which code version a nest runs wherever it can.
typedef enum {
  VERSIONS_ALL,
  VERSIONS_THREAD,
  VERSIONS_WARP,
  VERSIONS_BLOCK,
  VERSIONS_TILED, // The flat version, with tiles at any size.
  VERSIONS_FLAT
} Versions;

const char *versions_name(Versions versions);

// The choices that are fixed when compiling. A number that is 0 is left to the compiler.
typedef struct {
  ScanAlgorithm scan;
  Versions versions;
  bool deterministic;
  bool never_contracts; // Written contract=off.
  uint32_t block_size;
  uint32_t items_per_thread;
} Settings;

// Names every field, since the disk cache tells settings apart by this text.
const char *settings_describe(Arena *arena, const Settings *settings);

typedef struct {
  Dictionary said; // The module's first remarks, by place and text.
  size_t indexed;
  Dictionary retracted; // By place and pass.
} RemarkIndex;

typedef struct {
  const char *name;
  Module *module;
  Arena *scratch; // Freed after each function, and by pass_simplify.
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
