// The version of a nest to fall back on. Flat kernels keep an inner array for all elements at once,
// which may take far more memory than the program needs. One kernel with a thread for each element
// keeps only as many as there is room for:
//
//   #[fallback] if(c) { the nest as one kernel } else { flat kernels }
//
// The first arm runs if c holds, and also if the second runs out of device memory.
#ifndef HEDDLE_PASSES_COMMON_FALLBACK_H
#define HEDDLE_PASSES_COMMON_FALLBACK_H

#include "ir/builder.h"
#include "passes/common/pass.h"

// Whether the settings let the memory that is free choose between versions of this nest.
bool may_fall_back(const Settings *settings, Op *nest);
// Whether the version that they force, if any, leaves room for one with teams.
bool may_add_teams(const Settings *settings);
// As if_begin. With a null condition, the first arm runs only for lack of memory.
Op *fallback_begin(Builder *builder, Value *condition);

#endif
