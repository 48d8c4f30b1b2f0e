// What the parts of `heddle tune` share.
#ifndef HEDDLE_TOOLS_TUNE_TUNER_H
#define HEDDLE_TOOLS_TUNE_TUNER_H

#include "tools/heddle/job.h"

// One of the user's inputs.
typedef struct {
  heddle_value *arguments; // Arrays are on the device.
  heddle_value *expected;  // What the defaults give.
  double default_cost;
} Sample;

typedef struct {
  const char *name;
  const char *value;
  bool is_given; // By --set, and so not searched.
} Choice;

typedef struct {
  double cost;         // Over that of the defaults, averaged over the samples.
  const char *kernels; // Tells apart settings that run different code.
  const char *problem; // Why the setting cannot be used, or null.
} TuningOutcome;

typedef struct {
  Job *job;
  heddle_entry entry; // Only its name and counts outlive a program.
  VECTOR(Sample) samples;
  heddle_value *results;
  VECTOR(Choice) choices;
  TuningOutcome best;
} Tuner;

// measure.c
void tuner_add_sample(Tuner *tuner, const heddle_value *arguments);
// Runs the program as it is set now. The first time, that defines the expected results.
TuningOutcome tuner_measure(Tuner *tuner);
// Gives only the `kernels` of that outcome, and times nothing.
const char *tuner_probe(Tuner *tuner);
void tuner_release(Tuner *tuner);

// search.c
void tuner_search(Tuner *tuner);
// Whether the choice means anything to the program as it is now.
bool choice_applies(Tuner *tuner, Choice choice);

#endif
