// A test program with all that it runs on, and the things that are done with one.
#ifndef HEDDLE_TOOLS_GENERATE_PROGRAM_H
#define HEDDLE_TOOLS_GENERATE_PROGRAM_H

#include "ir/builder.h"
#include "ir/interpret.h"
#include "passes/common/pass.h"
#include "tools/generate/random.h"

// Marks the ops that make a program's results exact, such as an operator and its neutral element.
// The shrinker leaves them alone for as long as they are used.
#define PINNED "#[pinned]"

// How the message of every assert starts.
#define ASSERTION_TEXT "too large: "

enum {
  SIZE_COUNT = 3
};

// What each size is in a wide program.
typedef enum {
  WIDE_FEW,
  WIDE_LONG,
  WIDE_MANY, // The count of rows, if all but one are short.
} WideSize;

typedef enum {
  FAILURES_NONE,
  FAILURES_ASSERTS, // Some of which guard unchecked ops.
  FAILURES_ANY,
} Failures;

// The entry, `main`, starts with a parameter for each of the sizes: an i64, or a vector that long.
typedef struct {
  const char *text;
  uint64_t seed; // Also gives the arguments' elements and the simulator's schedule.
  int64_t sizes[SIZE_COUNT];
  Settings settings;
  int64_t tuning; // Unless 0, it replaces the launch-time thresholds and grid sizes.
  Failures failures;
  bool is_wide; // It has few outer and many inner elements, and its span is checked.
} Program;

Program program_generate(Arena *arena, uint64_t seed);
Program program_generate_wide(Arena *arena, uint64_t seed);
// Whether it is compiled as the variant for its arguments, which about half are.
bool program_is_specialized(const Program *program);
// Parses and verifies it into an empty module, and returns the entry.
Function *program_parse(const Program *program, Module *module);
HostValue *program_arguments(Arena *arena, const Program *program, const Function *entry);

// Makes the values the entry's results, with sizes that its type leaves open.
void declare_results(Builder *builder, Function *entry, Values results);

size_t host_value_count(const HostValue *value);

// Mostly small numbers, with the extremes of the type among them.
uint64_t random_scalar(Random *random, Scalar scalar);

#endif
