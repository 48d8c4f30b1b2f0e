// A *crossing* is a nest that goes along the rows of a matrix, together with reductions that go
// down its columns. match.c finds crossings, and chunks.c writes one as a single pass.
#ifndef HEDDLE_PASSES_FUSE_COLUMNS_CROSSING_H
#define HEDDLE_PASSES_FUSE_COLUMNS_CROSSING_H

#include "ir/rewrite.h"
#include "passes/common/gathering.h"

// A perfect nest of segmaps, with a row at each point.
typedef struct {
  Ops levels;     // Outermost first.
  Values sizes;   // Of all their axes.
  Values indices; // Likewise.
  Values yields;  // What the innermost body gives for each result of the nest.
  Ops segops;     // Those of that body, which all go along the row.
  Value *width;
} RowNest;

// A segmap with a column at each point.
typedef struct {
  Op *segmap;
  Ops prologue;   // The scalar code of its body that needs no segop.
  Ops reductions; // Those of its body that join the pass.
} ColumnMap;

typedef struct {
  RowNest rows;
  VECTOR(ColumnMap) columns;
  Gathering gathering; // Its members are the segmaps of both kinds.
  Ops reshapes;        // Those followers through which the columns read the rows' results.
  Map reads; // From each read at the row and the column at hand to the array that it is of.
  Map swept; // The arrays that the rows read so.
  bool allows_strips; // Whether parts of a row can be done apart.
} Crossing;

// match.c

// Finds a crossing whose first op is this one.
bool find_crossing(const Aliases *aliases, Op *first, Crossing *crossing);
// If the op reads a result of the rows: what the innermost body gives for that. Otherwise null.
Value *row_yield_read_by(const Crossing *crossing, const Op *op);

// chunks.c

// Opens a branch whose first arm is the single pass, and gives the results of all members. It
// leaves the cursor in the second arm. With `in_strips`, a team takes only a part of each of its
// rows.
void single_pass_begin(Rewriter *rewriter, const Crossing *crossing, bool in_strips);

#endif
