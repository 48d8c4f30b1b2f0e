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
} Miss;

// One round of fusion.
typedef struct {
  Pass *pass;
  Function *function;
  Aliases aliases;
  bool may_scan_reductions; // Whether a reduction may become part of a scan.
  Map obstacles;            // From a segmap to why it cannot be computed where it is read.
  Map affine;               // From a loop's or a segop's region to its AffineAnalysis.
  VECTOR(Miss) misses;
} Fusion;

// summary.c

typedef enum {
  HAS_ASSERTS = 1 << 0,
  HAS_CHECKS = 1 << 1,
  HAS_CONTRIBUTIONS = 1 << 2,
  HAS_SEGOPS = 1 << 3, // Or a sort.
  HAS_LOOPS = 1 << 4,
  HAS_COSTLY_OPS = 1 << 5, // The math library, or ops that make arrays.
  HAS_GUARDS = HAS_ASSERTS | HAS_CHECKS,
} Contents;

// What is inside an op, or what the op is if it has no regions.
typedef struct {
  unsigned contents;
  size_t cost;
  size_t reads;
  size_t deadline; // The number of the first later op that updates an array that it uses.
} Summary;

// `free` is the op's free values.
Summary summarize(const Fusion *fusion, Op *op, Values free);
void summary_add(Summary *total, Summary more);

// reads.c

// Whether it is a view or a reshape. The op may be null.
bool is_rearrangement(const Op *op);
// The array under any number of those.
const Value *rearranged_array(const Value *value);
// The read's indices that choose among the producer's points.
Values read_point(const Op *read);
// Two reads with equal addresses are of the same point.
Values read_address(Arena *arena, const Op *read);
// The read's indices into the producer's own result. What follows relies on all that the views and
// reshapes in between do.
Values emit_read_position(Rewriter *rewriter, const Op *read);
// Whether axes are joined after a transposition, which no layout of the reader can then undo.
bool read_hides_transposition(const Op *read, bool is_source_transposed);
// The loop or segop is the outermost one between the producer and the read, or null.
bool reads_each_point_once(Fusion *fusion, const Op *read, const Op *outermost_loop);

// substitute.c and group.c. Each returns whether it changed the function.

bool substitute_producers(Fusion *fusion);
bool merge_groups(Fusion *fusion);

// merge.c

// A segop in a group of segops over one space, which become one.
typedef struct Member {
  Op *op;
  struct Member *next;
  struct Group *group; // One that has been merged into its present group, or that group itself.
  bool is_late;        // A segmap that runs after the group's scans.
} Member;

// How many of the body's first yields go to the op's operator or are packed, and are not simply
// stored at the point that makes them.
size_t operand_count(const Op *op);
// The kind of segop that can do the work of both kinds.
Opcode merged_code(Opcode first, Opcode second);
// Replaces each op that `leaders` maps to a Member by the merged form of the list that starts
// there.
void emit_groups(Fusion *fusion, const Map *leaders);

#endif
