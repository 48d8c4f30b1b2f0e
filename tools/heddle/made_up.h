// Elements for the arrays that a command line gives only by their types, so that a call can be
// timed.
#ifndef HEDDLE_TOOLS_MADE_UP_H
#define HEDDLE_TOOLS_MADE_UP_H

#include "tools/heddle/job.h"

bool has_only_a_type(EntryCall call);
// Returns the arguments with all their elements. Those that it makes up are random and the same on
// every run, and it says so in `notes`.
const heddle_value *make_up_elements(Job *job, EntryCall call, FILE *notes);

#endif
