// Compares what a program gives at each checkpoint of the compiler with what its source means.
#ifndef HEDDLE_TOOLS_GENERATE_CHECK_H
#define HEDDLE_TOOLS_GENERATE_CHECK_H

#include "ir/digest.h"
#include "tools/generate/program.h"

#include <stdio.h>

typedef enum {
  OUTCOME_SAME_RESULTS,
  OUTCOME_SOURCE_FAILS, // A check fails, and no checkpoint loses an assert or breaks without the
                        // check.
  // The rest are faults.
  OUTCOME_WRONG_RESULT,
  OUTCOME_LOST_ASSERT,
  OUTCOME_NEW_FAILURE,
  OUTCOME_LONG_SPAN,
  OUTCOME_ERROR,
  OUTCOME_CRASH,
  OUTCOME_HANG,
} Outcome;

enum {
  CHECKPOINT_BYTES = 64,
  MAX_REMEMBERED = 64,
};

// The code that has been run on one program's arguments, and need not be run again.
typedef struct {
  Digest at[MAX_REMEMBERED];
  size_t count;
} CodeHistory;

typedef struct {
  Outcome outcome;
  size_t passes;                     // How many had started.
  char checkpoint[CHECKPOINT_BYTES]; // "source", the name of a pass, or "simulator".
  char detail[TRAP_MESSAGE_BYTES];
  char tuned[TRAP_MESSAGE_BYTES]; // The tuning values that it replaced, as options.
  bool rounds_in_maps;            // The source has float arithmetic in a map.
  bool is_contracted;             // Some of its products have become part of an fma.
  IdealCost cost;                 // These two are known only for a wide program.
  uint64_t span;
  CodeHistory history;
} Verdict;

#define CHECKPOINT_SIMULATOR "simulator"

// Works in a process of its own, so that a crash or a hang is only another verdict. With no
// simulator's path, it stops once the program is lowered. A wide program is too large to
// interpret after each pass, so only the simulator's results are compared.
Verdict program_check(const Program *program, const char *simulator);
// The same for a program that has passed with other settings. It runs only the code that differs.
Verdict program_check_again(const Program *program, const char *simulator, const Verdict *passed);

static inline bool verdict_is_fault(const Verdict *verdict) {
  return verdict->outcome > OUTCOME_SOURCE_FAILS;
}

// The smallest variation that it can find with the same fault, whose verdict it leaves.
Program program_shrink(Arena *arena, Program program, const char *simulator, Verdict *verdict);

// Writes a lit test that expects what the interpreter gives on the source. The verdict may be null.
void program_write_test(FILE *stream, Arena *arena, const Program *program, const Verdict *verdict);

#endif
