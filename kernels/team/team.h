// The version of a nest in which a block, or part of a warp, runs each point of the outer map.
#ifndef HEDDLE_KERNELS_TEAM_TEAM_H
#define HEDDLE_KERNELS_TEAM_TEAM_H

#include "kernels/vocabulary/kernel.h"

// Whether teams suit the sizes of a #[team] segmap, and the device. It is the literal `false` for
// one that they can never run.
Host team_fits(HostCode *host, Op *segmap);
// Only where that holds.
void lower_team(HostCode *host, Op *segmap);
// Tells `heddle explain` why they never run it.
void remark_team_dropped(HostCode *host, const Op *segmap, const char *reason);

#endif
