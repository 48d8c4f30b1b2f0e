// One use of the command. Any error is raised on its trap; main reports it and cleans up.
#ifndef HEDDLE_TOOLS_JOB_H
#define HEDDLE_TOOLS_JOB_H

#include "heddle/inspect.h"
#include "tools/heddle/files.h"
#include "tools/heddle/options.h"

typedef struct {
  Trap trap;
  Arena arena;
  Options options;
  heddle_context *context;
  heddle_program *program;
  // Every text that an error might point into. The first is the program.
  VECTOR(SourceFile) sources;
  Outputs outputs;
  heddle_value *results; // Of the latest call.
  size_t result_count;
  // The error is the program's own, and not the fault of the command line or the input.
  bool failed_at_run_time;
} Job;

// Raises the library's error, if the status is one.
void job_require(Job *job, heddle_status status);
// Reads a file, and keeps it for errors to quote.
SourceFile job_read(Job *job, const char *path);
// As output_open, but refuses to replace the program, or a file that an option reads.
FILE *job_open_output(Job *job, const char *path);
// Raises STATUS_REJECTED unless the text is a number of these things.
size_t job_parse_count(Job *job, const char *things, const char *text);
// Reads FILE, applies the options and tuning values, and parses the program.
void job_load_program(Job *job);
// Replaces the program by a new one, which takes the tuning values that the context has now.
void job_reload_program(Job *job);
void job_open_device(Job *job);
void job_release_results(Job *job);

// The work of each command.
void command_run(Job *job);
void command_compile(Job *job);
void command_precompile(Job *job);
void command_opt(Job *job);
void command_explain(Job *job);
void command_bench(Job *job);
void command_tune(Job *job);

typedef struct {
  const heddle_entry *entry;
  const heddle_value *arguments;
} EntryCall;

// Does all that `run` does before its call: reads the program and the arguments, and opens the
// device.
EntryCall prepare_call(Job *job);

// One value for each parameter, from the ARGs or, if there are none, from stdin.
const heddle_value *read_arguments(Job *job, const heddle_entry *entry);
// The same from a file, or from stdin for "-".
const heddle_value *read_arguments_from(Job *job, const heddle_entry *entry, const char *path);

// If there are ARGs, or a device to run on, keeps only the entry, and has the passes give the
// variant for the arguments. Otherwise the result has no entry.
EntryCall specialize_for_arguments(Job *job);
void print_decision(const char *label, const heddle_remark *decision);
// Prints what limits each kernel of the call on the simulator, or else how to find that out.
void print_estimate(Job *job, EntryCall call);

// Whether an option asks to see the passes or their remarks, or chooses passes.
bool is_inspected(const Job *job);
// Runs the passes that the options choose, printing and timing them as they ask. If they choose
// none but the program `will_be_lowered`, it is the default pipeline that is inspected.
void run_passes(Job *job, bool will_be_lowered);
// Lists the passes that the options choose, or else the default pipeline.
void print_pipeline(Job *job);
// Prints or writes the remarks that the options ask for.
void report_remarks(Job *job);

#endif
