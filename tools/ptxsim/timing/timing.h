// The timing model of PTXSIM_TIMING, as the machine and the driver see it.
// docs/using/timing.md describes the model, and model.h its parts.
#ifndef PTXSIM_TIMING_H
#define PTXSIM_TIMING_H

#include "machine/machine.h"

// registers.c
// How many registers each thread of a kernel has. The first call for a kernel runs ptxas.
const Allocation *register_allocation(Kernel *kernel);

// schedule.c
// Runs a launch under a schedule that follows the clock, and fills in its estimate.
void run_timed(Launch *launch);
// Lets the warps that wait at a barrier go on, once the last has arrived.
void time_barrier(Block *block, const Barrier *barrier);

// pipeline.c
// Finds when an instruction issues. Returns false if the warp must first wait for the clock.
bool time_instruction(Warp *warp, const Instruction *instruction, Lanes lanes);

// accesses.c
// Finds when the access of the instruction that has just issued completes.
void time_access(const Access *access, const Traffic *traffic);

// hierarchy.c
// A copy within the device, or a memset, which has source 0.
Estimate time_transfer(uint64_t destination, uint64_t source, uint64_t size);
// The host has written these bytes, so no cache has them.
void forget_cached(uint64_t address, uint64_t size);

// timeline.c. All times are in nanoseconds.
// Queues a launch, a copy or a memset. Returns how long the device is busy with it.
double timeline_add_work(double duration);
void timeline_add_host_transfer(void);
void timeline_add_host_wait(void);
// When the device reaches the end of the queue.
double timeline_now(void);
// From the first work that was queued until a wait for the last returns.
double timeline_length(void);

#endif
