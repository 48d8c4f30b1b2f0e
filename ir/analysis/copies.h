// Arrays are values, but the lowering updates them in place. This analysis finds the copies that
// make that safe: one is needed wherever an array is updated while something can still see its old
// contents. `place-copies` inserts them, and earlier passes ask so as to avoid them.
#ifndef HEDDLE_IR_ANALYSIS_COPIES_H
#define HEDDLE_IR_ANALYSIS_COPIES_H

#include "ir/ir.h"

typedef enum {
  COPY_NEEDLESS,
  // The updated array may not be written, whatever is live.
  COPY_OF_OVERLAPPING, // Two of its elements may be one place.
  COPY_OF_OUTER,       // It is from outside the loop or the segop that updates it.
  COPY_OF_ARGUMENT,
  COPY_OF_PARAMETER, // Of an operator.
  // Its old contents are used afterwards.
  COPY_OF_WANTED,
  COPY_OF_PART,    // Only through views, which are copied in its place.
  COPY_OF_CHOSEN,  // Only as a branch's result, so each arm that gives it makes a copy.
  COPY_OF_WRITTEN, // Only as what the update itself writes, which is copied in its place.
} CopyReason;

typedef struct {
  CopyReason reason;
  Value *array;
  Value **use; // The operand or yield that the copy replaces. Null for a part: all uses take it.
  Region *region;
  Op *before; // Null for the end of the region.

  Op *updater; // The update, `open` or loop that it is for. Null if it is for a yield.
  Value *updated;
  Values wanted; // The arrays that still need the old contents there.
} NeededCopy;

typedef VECTOR(NeededCopy) NeededCopies;

typedef struct {
  // A set of copies and maps that are to be left out, so that each use of a result reads the op's
  // own arrays instead. It may be null.
  const Map *left_out;
  // No pass takes an update apart any more, so one row may go straight to another.
  bool is_final;
} CopyAssumptions;

typedef struct Storages Storages;

// Describes a region as it was when find_copies ran.
typedef struct {
  NeededCopies copies;
  const Storages *storages;
} CopyAnalysis;

// The root is the body of a function or of a segop.
CopyAnalysis find_copies(Arena *arena, Region *root, CopyAssumptions assumed);
// Once the copies are made, two arrays can share memory only if these lists have a value in common.
Values storages_of(const CopyAnalysis *analysis, const Value *array);
// Whether an alias of an updated array is a view that is likely to be the cheaper one to copy.
bool is_likely_part(const CopyAnalysis *analysis, const Value *alias, const Value *updated);

#endif
