// The statements of the segop level mean the same whether the host, a thread or a team runs them.
// They differ in where arrays live and how they are copied, which an *executor* says. A thread's is
// in this folder, a team's in kernels/team/, and the host's in passes/lower/.
#ifndef HEDDLE_KERNELS_THREAD_STATEMENTS_H
#define HEDDLE_KERNELS_THREAD_STATEMENTS_H

#include "kernels/thread/thread.h"

// How a loop passes an array from one iteration to the next. A kernel's arrays live in storage that
// is reused each time the code that makes them runs, so one that is made in a loop's body and
// carried on has to move out of the way first.
typedef enum {
  CARRY_WORDS,     // As its address, sizes and strides.
  CARRY_NOTHING,   // It stays where it is.
  CARRY_FIXED,     // Copied back to one place, so that its address is a constant.
  CARRY_ALTERNATE, // Copied to whichever of two places the last iteration did not use.
} Carry;

struct Executor {
  // Lowers an op and returns true, or returns false for one that is left to the cloner. It passes
  // the ops that it has no way of its own for to lower_statement.
  bool (*lower_op)(Lowering *lowering, Op *op);
  // `like` is the value of the segop level that the array is made for.
  Array (*allocate)(Lowering *lowering, const Value *like, Values sizes);
  void (*copy)(Lowering *lowering, Array to, Array from);

  // The rest may be null.
  void (*lower_ops)(Lowering *lowering, const Region *region);
  // For an array that is not updated in place. Without this, all arrays are carried as words.
  Carry (*choose_carry)(Op *loop, const Value *parameter);
  // Code just before a loop, and at the start and the end of its body.
  void (*before_loop)(Lowering *lowering, Op *loop);
  void (*begin_iteration)(Lowering *lowering, Op *loop);
  void (*end_iteration)(Lowering *lowering, Op *loop);
};

extern const Executor THREAD_EXECUTOR;

HostCode *host_code_new(Arena *arena, Builder builder, const Settings *settings,
                        const Executor *executor, void *executor_state);

// Lowers what is the same for all executors, and what a thread does on its own: branches, loops,
// views, copies, accumulators, and the reads and writes of single elements. Returns false for the
// rest.
bool lower_statement(Lowering *lowering, Op *op);
// The second step of lowering an `array` op in a kernel, once its result is bound to new storage.
void fill_array_literal(Lowering *lowering, Op *op);
// Whether those elements should come from a table of constants.
bool suits_table(const Op *op, Values elements);
// Stores them into an array of one axis, which is in this side's own memory.
void store_each(Builder *builder, Array array, Values elements);

// References are counted only in host code. These do nothing in a kernel.
void retain_array(Lowering *lowering, Array array);
void release_array(Lowering *lowering, Array array);
// Makes the region's yields own a reference each.
void retain_yields(Lowering *lowering, const Region *region);
// Comes with each write to an array that is not new, which a trial cannot take back.
void announce_write(Lowering *lowering, Array array);

// A copy with storage of its own; `like` is the value of the segop level that it is made for.
Array copy_array(Lowering *lowering, const Value *like, Array source);
// Gives the array when the condition holds, and otherwise a copy of it.
Array reuse_or_copy(Lowering *lowering, Value *condition, const Value *like, Array array);

// control.c. An array passes through a branch or a loop as several scalars, its *words*.

// Lowers an arm of a branch, and gives the words of its yields.
Values lower_arm(Lowering *lowering, const Region *arm);
void bind_words(Lowering *lowering, Values values, Values words);
void lower_if(Lowering *lowering, Op *branch);
void lower_if_in_thread(Kernel *k, Op *branch);
void lower_loop(Lowering *lowering, Op *loop);

// division.c. Lowers a division or a remainder if it knows a faster way, and returns whether it
// did.
bool lower_division(Kernel *k, Op *op);

// heap.c

// Takes one of the places that place_array has given, if there are any. The last is never used up.
bool take_place(Lowering *lowering, const void *key, Array *array);
// Storage that belongs to this thread and this place in the code, and is reused each time. The host
// expects it to be taken whenever the lowered region `as_if_in` runs.
Array private_allocate(Kernel *k, const Value *like, Values sizes, const Region *as_if_in);
// The host code, just before the launch, that asks for the heap.
void heap_request(Kernel *k);

#endif
