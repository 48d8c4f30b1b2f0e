// What the parts of the fusion pass share. fuse.c describes the pass.
#ifndef HEDDLE_PASSES_FUSE_FUSE_H
#define HEDDLE_PASSES_FUSE_FUSE_H

#include "ir/analysis/aliases.h"
#include "ir/rewrite.h"
#include "passes/common/pass.h"

// A producer that a consumer could not take in.
typedef struct {
  const Op *producer;
  const Op *consumer;
  const char *reason;
} MissedFusion;

// One round of fusion.
typedef struct {
  Pass *pass;
  Function *function;
  Aliases aliases;
  bool may_scan_reductions; // Whether a reduction may become part of a scan.
  Map obstacles;            // From a segmap to why it cannot be computed where it is read.
  VECTOR(MissedFusion) misses;
} Fusion;

// fuse.c

typedef enum {
  HAS_ASSERTS = 1 << 0,
  HAS_CHECKS = 1 << 1,
  HAS_CONTRIBUTIONS = 1 << 2,
  HAS_SEGOPS = 1 << 3, // Or a sort.
  HAS_LOOPS = 1 << 4,
  HAS_NEW_ARRAYS = 1 << 5,
  HAS_LOANS = 1 << 6, // A take or a put.
  HAS_GUARDS = HAS_ASSERTS | HAS_CHECKS,
} OpContents;

// What fusion needs to know in order to move or repeat an op, and all that is inside it.
typedef struct {
  unsigned contents;
  double arithmetic; // Its instructions, apart from the reads.
  size_t reads;
  size_t read_bytes;
  size_t deadline; // The number of the first later op that updates an array that it uses.
} OpSummary;

// `free` is the op's free values.
OpSummary summarize(const Fusion *fusion, Op *op, Values free);
void summary_add(OpSummary *total, OpSummary more);

// recompute.c

// How each element of a producer is read, on average.
typedef struct {
  double reads;
  double runs;         // How often it would be computed, where tiles and hoisting do their part.
  double kernels;      // The consumers, each of which brings it from memory.
  bool can_take_it_in; // A consumer reads it at its own points, and could store it for the others.
} Readership;

typedef struct {
  double recomputing;
  double storing;
} RecomputingCosts;

RecomputingCosts weigh_recomputing(const Op *segmap, OpSummary producer, Readership readers);
// The same question for a reader that runs in one thread.
bool is_as_quick_as_read(OpSummary producer);

// substitute.c, group.c and spaces.c

// The array under any number of views and reshapes.
const Value *rearranged_array(const Value *value);
// Each returns whether it changed the function.
bool substitute_producers(Fusion *fusion);
bool merge_groups(Fusion *fusion);
bool match_spaces(Fusion *fusion);

// merge.c

// A segop in a group of segops over one space, which become one.
typedef struct GroupMember {
  Op *op;
  struct GroupMember *next;
  struct FusionGroup
      *group;         // One that has been merged into its present group, or that group itself.
  bool is_after_scan; // A segmap that reads what the group's scans give, and so runs after them.
} GroupMember;

// How many of the body's first yields go to the op's operator or are packed, and are not simply
// stored at the point that makes them.
size_t operand_count(const Op *op);
// The kind of segop that can do the work of both of these.
Opcode merged_code(Opcode first, Opcode second);
// Replaces each op that `leaders` maps to a GroupMember by the merged form of the list that starts
// there.
void emit_groups(Fusion *fusion, const Map *leaders);

#endif
