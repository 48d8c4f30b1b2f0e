// How often each instruction ran, which PTXSIM_PROFILE writes at exit.
#ifndef PTXSIM_PROFILE_H
#define PTXSIM_PROFILE_H

#include "machine/machine.h"

// A fetch is a load or an atomic that the L1 cannot serve from the warp's recent sectors.
typedef struct Tally {
  uint64_t issued;        // Times that a warp reached the instruction.
  uint64_t enabled;       // Those in which its guard held for some lane.
  uint64_t fetches;       // Those in which it fetched.
  uint64_t first_fetches; // Those in which that warp had not fetched before.
  uint64_t fetched_bytes; // The bytes of fetched sectors that it was the first to use.
} Tally;

// Adds a launch to its kernel's profile. Gives a tally for each instruction, or null if no profile
// is wanted.
Tally *profile_launch(const Launch *launch);
void profile_access(const Access *access);

#endif
