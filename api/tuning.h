// Tuning values. A few are fixed when compiling; any other is read at launch, by a `tuning` op.
#ifndef HEDDLE_API_TUNING_H
#define HEDDLE_API_TUNING_H

#include "api/context.h"

// Where values go when they are set: to a context, or to a program that is being loaded.
typedef struct {
  Arena *arena;
  Settings *settings;
  LaunchTunings *launch_values;
} TuningTarget;

// Sets what a saved program was compiled with, given as NAME=VALUE words.
void tuning_restore(Request *request, TuningTarget target, const char *words, Location location);
// Such words for the program's launch-time values that the tables have.
const char *tuning_describe_launch_values(ProgramRequest *request, const heddle_rt_tables *tables);

// The rest apply the launch-time values that the program was saved with, and then the context's.

// Raises STATUS_REJECTED for a name that the lowered module never reads, unless it is passed over.
void tuning_check_names(ProgramRequest *request, const Module *module);
// Makes the values the defaults, so that emitted and saved code has them.
void tuning_set_defaults(ProgramRequest *request, Module *module);
// Hands the values to the runtime, for the program's calls.
void tuning_start_calls(ProgramRequest *request);

#endif
