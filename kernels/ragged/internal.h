// What the files of the ragged kernels share. ragged.c explains the algorithm and its words.
#ifndef HEDDLE_KERNELS_RAGGED_INTERNAL_H
#define HEDDLE_KERNELS_RAGGED_INTERNAL_H

#include "kernels/common/collectives.h"

// The values of the prologue that some later code uses. Only the scalars are kept, and the views
// are made again from them.
typedef struct {
  Values scalars;
  Ops views;
} PrologueValues;

typedef struct {
  Op *segmap;
  Op *inner; // The #[ragged] op.
  PrologueValues for_elements;
  PrologueValues for_epilogue; // It starts with all of those for the elements.
  // Scalars such as `offset` in xs[offset + j]. The list is empty unless the elements use their
  // index j only in such sums, and these scalars for nothing else.
  Values bases;
  // The operator rounds, and the results must not depend on the schedule or on addresses.
  bool has_fixed_order;
  uint32_t threads;    // In a block, and so segments in a group.
  size_t thread_slots; // Of the largest work item, for each thread.
  size_t slots;        // Of the largest work item.
} RaggedPlan;

// A group, as one thread sees it after the prologue of its own segment.
typedef struct {
  const RaggedPlan *plan;
  Combiner combiner; // For a map it has no operands.
  // These are i32. How many blocks share the elements of a whole group, and which one this is.
  Value *sharers;
  Value *sharer;
  Value *segment;
  Value *is_valid; // The segment exists, and its prologue has not failed. If not, its length is 0.
  Value *length;
  Values scalars; // Those of `for_epilogue`.
  // An i32: the low bits of the address, counted in elements, at which the segment's first affine
  // read starts. Null if the elements have no such read.
  Value *first_address;
  // From survey_group, and the same in the whole block.
  Value *suits_threads; // Every segment is better left to its own thread.
  Value *is_short;      // No segment has more than a few elements.
} SegmentGroup;

// Where a thread's segment is when the group's elements are laid end to end.
typedef struct {
  Value *begin;
  Value *rank;      // An i32: how many of the segments before it have elements.
  Value *group_end; // Where the last segment ends.
  Value *nonempty;  // An i32: how many of the group's segments have elements.
} SegmentPlacement;

// The groups that have several work items, as the first kernel leaves them for the second.
typedef struct {
  HostArray words;
  Host groups; // That may be queued.
  Host blocks; // Of the second kernel.
  // For the look-back. A map has none, and so has 0 words for each place.
  HostArray descriptors;
  Host places;
  size_t place_words;
} WorkQueue;

// A work item that a block has taken from the queue.
typedef struct {
  Value *ticket; // An i32: its number among all that were queued.
  Value *group;
  Value *number; // In its group.
  DescriptorRing ring;
} QueuedItem;

// queue.c

WorkQueue queue_new(HostCode *host, const RaggedPlan *plan, Host groups);
void queue_release(HostCode *host, const WorkQueue *queue);
// The first kernel starts with this, even after a failure.
void open_queue(Kernel *k, const WorkQueue *queue);
// Queues the block's group, which has this number and this many work items.
void enqueue(Kernel *k, const WorkQueue *queue, Value *group, Value *items);
// How many work items were queued in all, as an i32; 0 after a failure. The whole block asks.
Value *queue_length(Kernel *k, const WorkQueue *queue);
// The blocks must take each item once, and no more.
QueuedItem dequeue(Kernel *k, const WorkQueue *queue, Value *length);

// group.c

// Whether an op comes before the #[ragged] one in the segmap's body. It may be null.
bool is_in_prologue(const RaggedPlan *plan, const Op *op);
void bind_prologue_values(Kernel *k, const PrologueValues *values, Values scalars);
// Runs a region of the #[ragged] op for one element, and gives what it yields.
Values run_element(Kernel *k, const SegmentGroup *group, const Region *region, Values arguments);

// Each thread runs the prologue of one segment of the group with this number.
SegmentGroup begin_group(Kernel *k, const RaggedPlan *plan, Value *number);
// The threads vote on how the group is best run. Unless it suits them, this gives its placement, as
// an i32 scan finds it.
SegmentPlacement survey_group(Kernel *k, SegmentGroup *group);
// Each thread goes through its own segment. Gives the totals of a reduction.
Values run_in_threads(Kernel *k, const SegmentGroup *group);
// Scans the lengths, as i32 or as i64. The first is cheaper, but for a group of several work items
// it shows only that the end is beyond the first.
SegmentPlacement place_segments(Kernel *k, const SegmentGroup *group, Scalar scalar);
// Runs the epilogue of the thread's segment, if `is_complete`, and stores the results.
void finish_segment(Kernel *k, const SegmentGroup *group, Value *is_complete, Values totals);

// work_item.c

// The shared memory that a block needs to run one.
size_t work_item_bytes(const RaggedPlan *plan);
// Runs a queued work item, or the whole group if that is null. The group's items have the i32
// `thread_slots` for each thread. Gives the totals of a reduction to each thread whose segment ends
// in this one.
Values run_work_item(Kernel *k, const SegmentGroup *group, SegmentPlacement placement,
                     const QueuedItem *queued, Value *thread_slots);

#endif
