// The version of a nest in which a block, or part of a warp, runs each point of the outer map.
#ifndef HEDDLE_KERNELS_TEAM_TEAM_H
#define HEDDLE_KERNELS_TEAM_TEAM_H

#include "kernels/vocabulary/kernel.h"

// For a #[team] segmap in the first arm of a #[versions] if. It allocates the results, and adds to
// that branch's condition what a team needs of the sizes and the device.
void lower_team(HostCode *host, Op *segmap);

#endif
