// Lets a read of an updated array do without the update, as a processor forwards a store to a load:
//
//   ys = update(xs; at: i; value: v)     =>     ys = update(xs; at: i; value: v)
//   y = ys[j]                                   y = select(eq(j, i), v, xs[j])
//
// That goes through a short chain of updates, views and reshapes, whose results are *forwarded*.
#ifndef HEDDLE_PASSES_AVOID_COPIES_FORWARD_H
#define HEDDLE_PASSES_AVOID_COPIES_FORWARD_H

#include "ir/ir.h"

typedef struct Forwarder Forwarder;

// Starts a chain. Gives null if the op is no update that reads can go through.
Forwarder *forwarder_new(Arena *arena, const Op *update);
// Adds the op to the chain if it can, and returns whether it has.
bool forward_result(Forwarder *forwarder, const Op *op);
bool is_forwarded(const Forwarder *forwarder, const Value *value);

// Whether the op and those inside it only read elements of the chain's arrays, and not so often
// that a copy would be cheaper.
bool can_forward_reads(Forwarder *forwarder, Op *op);
// Rewrites those reads. Returns the op, or the last of those that replace it.
Op *forward_reads(Forwarder *forwarder, Op *op);

#endif
