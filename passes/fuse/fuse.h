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
  Map affine;               // From a loop's or a segop's region to its AffineAnalysis.
  VECTOR(MissedFusion) misses;
} Fusion;

// fuse.c

typedef enum {
  HAS_ASSERTS = 1 << 0,
  HAS_CHECKS = 1 << 1,
  HAS_CONTRIBUTIONS = 1 << 2,
  HAS_SEGOPS = 1 << 3, // Or a sort.
  HAS_LOOPS = 1 << 4,
  HAS_COSTLY_OPS = 1 << 5, // The math library, or ops that make arrays.
  HAS_GUARDS = HAS_ASSERTS | HAS_CHECKS,
} OpContents;

// What fusion needs to know in order to move or repeat an op, and all that is inside it.
typedef struct {
  unsigned contents;
  size_t cost; // Roughly its instructions.
  size_t reads;
  size_t deadline; // The number of the first later op that updates an array that it uses.
} OpSummary;

// `free` is the op's free values.
OpSummary summarize(const Fusion *fusion, Op *op, Values free);
void summary_add(OpSummary *total, OpSummary more);

// reads.c

// Whether it is a view or a reshape. The op may be null.
bool is_rearrangement(const Op *op);
// The array under any number of those.
const Value *rearranged_array(const Value *value);
// The read's indices that choose among the producer's points.
Values read_point(const Op *read);
// The read's indices and the operands of the views under it. Where these are equal, so is the
// point.
Values read_address(Arena *arena, const Op *read);
// The read's indices into the producer's own result. What follows relies on all that the views and
// reshapes in between do.
Values emit_read_position(Rewriter *rewriter, const Op *read);
// Whether axes are joined after a transposition, which no layout of the reader can then undo.
bool read_hides_transposition(const Op *read, bool is_source_transposed);
// Whether the read takes no element twice. `outermost_loop` is the outermost loop or segop that is
// around the read and not around the producer, or null.
bool reads_each_point_once(Fusion *fusion, const Op *read, const Op *outermost_loop);

// substitute.c and group.c. Each returns whether it changed the function.

bool substitute_producers(Fusion *fusion);
bool merge_groups(Fusion *fusion);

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
