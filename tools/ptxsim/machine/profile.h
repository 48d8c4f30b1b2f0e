// How often each instruction ran, which PTXSIM_PROFILE writes at exit.
#ifndef PTXSIM_PROFILE_H
#define PTXSIM_PROFILE_H

#include "machine/machine.h"

typedef struct Tally {
  uint64_t issued;      // Times that a warp reached the instruction.
  uint64_t enabled;     // Those in which its guard held for some lane.
  uint64_t reads;       // Those in which it read global memory.
  uint64_t first_reads; // Those in which that warp had read none before.
  uint64_t read_bytes;  // The distinct bytes of each read, summed.
} Tally;

// Adds a launch to its kernel's profile. Gives a tally for each instruction, or null if no profile
// is wanted.
Tally *profile_launch(const Launch *launch);
void profile_read(Warp *warp, const Instruction *instruction, uint64_t bytes);

#endif
