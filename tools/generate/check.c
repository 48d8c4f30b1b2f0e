#include "tools/generate/check.h"

#include "api/reference.h"
#include "ir/copy.h"
#include "ir/specialization.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "passes/concretize/key.h"
#include "passes/pipeline.h"
#include "support/floats.h"
#include "tools/generate/delay.h"
#include "tools/generate/execute.h"
#include "tools/generate/span.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  // Of processor time, so that a busy machine does not look like a hang. The largest programs need
  // more than a minute to be interpreted after every pass.
  HANG_SECONDS = 300,
  // A simulation is stopped once its span is this many times its bound.
  SPAN_PATIENCE = 16,
};

typedef struct {
  const Program *program;
  const char *simulator;
  Verdict *verdict; // Shared with the parent, which reads it however this process ends.
  Trap trap;
  Arena arena;
  Arena scratch; // Freed after each pass.
  Module module;
  const Function *entry;
  Executable *executable;
  SimulatedCall invocation;
  HostValue *expected; // Null if the source fails.
  bool must_fail;
  size_t fma_count; // Before the current pass.
} Check;

static _Noreturn PRINTF_LIKE(3) void conclude(Check *check, Outcome outcome, const char *format,
                                              ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(check->verdict->detail, sizeof check->verdict->detail, format, arguments);
  va_end(arguments);
  check->verdict->outcome = outcome;
  _exit(EXIT_SUCCESS);
}

static void begin_checkpoint(Check *check, const char *name) {
  snprintf(check->verdict->checkpoint, sizeof check->verdict->checkpoint, "%s", name);
}

// An element's bits, with all NaNs made one value.
static uint64_t element_at(const HostValue *value, size_t position) {
  size_t bytes = scalar_bytes(value->scalar);
  uint64_t bits = 0;
  memcpy(&bits, (const char *)value->data + position * bytes, bytes);
  bool is_nan =
      scalar_is(value->scalar, CLASS_FLOAT) && isnan(float_to_double(value->scalar, bits));
  return is_nan ? float_from_double(value->scalar, NAN) : bits;
}

static void compare_result(Check *check, size_t result) {
  const HostValue *expected = &check->expected[result];
  const HostValue *actual = &check->invocation.results[result];
  for (size_t axis = 0; axis < expected->rank; axis++) {
    if (actual->sizes[axis] != expected->sizes[axis]) {
      conclude(check, OUTCOME_WRONG_RESULT,
               "axis %zu of result %zu has size %" PRId64 ", not %" PRId64, axis, result,
               actual->sizes[axis], expected->sizes[axis]);
    }
  }
  size_t count = host_value_count(expected);
  for (size_t i = 0; i < count; i++) {
    if (element_at(actual, i) != element_at(expected, i)) {
      conclude(check, OUTCOME_WRONG_RESULT,
               "element %zu of result %zu has bits %#" PRIx64 ", not %#" PRIx64, i, result,
               element_at(actual, i), element_at(expected, i));
    }
  }
}

static void run_interpreter(void *data) {
  Check *check = data;
  const SimulatedCall *call = &check->invocation;
  if (check->program->is_wide) {
    check->verdict->cost =
        interpret_and_count(&check->arena, check->entry, call->arguments, call->results);
  } else {
    reference_run(&check->arena, check->entry, call->arguments, call->results);
  }
}

static void run_executable(void *data) {
  Check *check = data;
  executable_call(check->executable, &check->arena, &check->invocation);
}

// Returns whether the program's own checks passed.
static bool succeeds(Check *check, void (*run)(void *)) {
  Status status = trap_run(&check->trap, run, check);
  if (status != STATUS_OK && status != STATUS_FAILED) {
    trap_raise_again(&check->trap);
  }
  return status == STATUS_OK;
}

static bool failed_an_assert(const Check *check) {
  return strncmp(check->trap.message, ASSERTION_TEXT, strlen(ASSERTION_TEXT)) == 0;
}

// Runs a checkpoint, and compares what it gives with what is expected. A failing check other than
// an assert may vanish along with its unused result.
static void compare(Check *check, void (*run)(void *)) {
  bool succeeded = succeeds(check, run);
  if (succeeded && check->must_fail) {
    conclude(check, OUTCOME_LOST_ASSERT, "an assert no longer fails");
  }
  bool only_asserts_fail = check->must_fail && check->program->failures == FAILURES_ASSERTS;
  if (!succeeded && (check->expected || (only_asserts_fail && !failed_an_assert(check)))) {
    conclude(check, OUTCOME_NEW_FAILURE, "%s", check->trap.message);
  }
  for (size_t i = 0; check->expected && i < check->invocation.result_count; i++) {
    compare_result(check, i);
  }
}

static HostValue *blank_results(Arena *arena, const Function *entry) {
  HostValue *results = ARENA_ARRAY(arena, HostValue, entry->results.count);
  for (size_t i = 0; i < entry->results.count; i++) {
    results[i].scalar = entry->results.at[i]->type.scalar;
    results[i].rank = value_rank(entry->results.at[i]);
  }
  return results;
}

// What the entry gives now is what every later checkpoint must give.
static void set_expectation(Check *check) {
  bool succeeded = succeeds(check, run_interpreter);
  check->expected = succeeded ? check->invocation.results : NULL;
  check->must_fail = !succeeded && failed_an_assert(check);
  check->invocation.results = blank_results(&check->arena, check->entry);
}

// Whether the op is float arithmetic that may round. Pinned ops do not: they work on small whole
// numbers.
static bool rounds(Op *op, void *state) {
  (void)state;
  bool is_arithmetic = op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL ||
                       op->code == OP_DIV || op->code == OP_FMA || op->code == OP_SQRT;
  return is_arithmetic && scalar_is(op->results.at[0]->type.scalar, CLASS_FLOAT) &&
         !op->attributes.hints;
}

static bool is_map_that_rounds(Op *op, void *state) {
  return op->code == OP_MAP && walk_op(op, rounds, state);
}

static bool count_fma(Op *op, void *count) {
  *(size_t *)count += op->code == OP_FMA;
  return false;
}

static size_t fma_count(const Module *module) {
  size_t count = 0;
  for (size_t i = 0; i < module->functions.count; i++) {
    walk_region(module->functions.at[i]->body, count_fma, &count);
  }
  return count;
}

// Adds the present code to the history. Returns false if it is there, and so need not be run.
static bool remember_code(Check *check) {
  Arena *scratch = &check->scratch;
  Digest digest = digest_number((Digest){0}, check->verdict->is_contracted);
  if (check->entry->level == LEVEL_KERNEL) {
    digest = digest_module(digest, &check->module, scratch);
  } else {
    digest = digest_number(digest, check->entry->level);
    digest = digest_function(digest, check->entry, &(Map){.arena = scratch}, scratch);
  }
  CodeHistory *history = &check->verdict->history;
  for (size_t i = 0; i < history->count; i++) {
    if (digest_equal(history->at[i], digest)) {
      return false;
    }
  }
  if (history->count < MAX_REMEMBERED) {
    history->at[history->count++] = digest;
  }
  return true;
}

static void run_source(Check *check) {
  begin_checkpoint(check, "source");
  const Function *entry = program_parse(check->program, &check->module);
  check->entry = entry;
  check->invocation =
      (SimulatedCall){.entry = entry->name,
                      .arguments = program_arguments(&check->arena, check->program, entry),
                      .argument_count = entry->body->parameters.count,
                      .results = blank_results(&check->arena, entry),
                      .result_count = entry->results.count};
  check->verdict->rounds_in_maps = walk_region(entry->body, is_map_that_rounds, NULL);
  set_expectation(check);
  remember_code(check);
}

static void before_pass(const PassInfo *pass, void *state) {
  Check *check = state;
  begin_checkpoint(check, pass->name);
  check->verdict->passes++;
  check->fma_count = fma_count(&check->module);
}

// Gives a tuning op a small value, which sends small inputs down the paths that are meant for large
// ones.
static bool retune(Op *op, void *state) {
  Check *check = state;
  const char *name = op->code == OP_TUNING ? op_value(op, LABEL_NAME)->name : NULL;
  if (!name || strcmp(name, "heap_bytes") == 0) {
    return false;
  }
  int64_t value = check->program->tuning;
  op->operands.at[0] = module_literal(&check->module, SCALAR_I64, (uint64_t)value);
  const char *option = arena_format(&check->arena, " --set %s=%" PRId64, name, value);
  char *tuned = check->verdict->tuned;
  if (!strstr(tuned, option)) {
    strncat(tuned, option, sizeof check->verdict->tuned - strlen(tuned) - 1);
  }
  return false;
}

static void compare_with_failures_delayed(Check *check) {
  const Function *entry = check->entry;
  Module copy;
  module_init(&copy, &check->trap);
  module_copy(&copy, &check->module, entry, &check->arena);
  Function *delayed = module_find_function(&copy, entry->name);
  delay_failures(delayed->body, &check->arena);
  check->entry = delayed;
  compare(check, run_interpreter);
  check->entry = entry;
  module_free(&copy);
}

static void after_pass(const PassInfo *pass, void *state) {
  Check *check = state;
  arena_free(&check->scratch);
  verify_module(&check->module, &check->scratch, STATUS_INTERNAL);
  for (size_t i = 0; check->program->tuning != 0 && i < check->module.functions.count; i++) {
    walk_region(check->module.functions.at[i]->body, retune, check);
  }
  check->entry = module_find_function(&check->module, check->invocation.entry);
  if (check->program->is_wide || check->entry->level == LEVEL_KERNEL) {
    return;
  }
  // This pass alone may change how a value rounds, and only unless contract=off.
  if (strcmp(pass->name, "contract") == 0 && !check->program->settings.never_contracts &&
      fma_count(&check->module) > check->fma_count) {
    check->verdict->is_contracted = true;
    set_expectation(check);
  } else if (remember_code(check)) {
    compare(check, run_interpreter);
  } else {
    return;
  }
  if (check->entry->level == LEVEL_SEGOP && !check->expected) {
    compare_with_failures_delayed(check);
  }
}

static void simulate(Check *check) {
  begin_checkpoint(check, CHECKPOINT_SIMULATOR);
  setenv("PTXSIM_CHECK", "1", true);
  setenv("PTXSIM_SEED", arena_format(&check->arena, "%" PRIu64, check->program->seed), true);
  Device *device = device_open(&check->trap, check->simulator);
  check->executable = executable_new(device, &check->module, NULL);
  compare(check, run_executable);
}

static void compare_executable(void *data) {
  compare(data, run_executable);
}

// The default schedule has no spinning, which would count towards the span.
static void simulate_wide(Check *check) {
  begin_checkpoint(check, CHECKPOINT_SIMULATOR);
  Verdict *verdict = check->verdict;
  uint64_t bound = span_bound(verdict->cost);
  uint64_t limit = bound * SPAN_PATIENCE;
  unsetenv("PTXSIM_SEED");
  setenv("PTXSIM_SPAN_LIMIT", arena_format(&check->arena, "%" PRIu64, limit), true);
  Device *device = device_open(&check->trap, check->simulator);
  check->executable = executable_new(device, &check->module, NULL);
  Status status = trap_run(&check->trap, compare_executable, check);
  verdict->span = device_span(device);
  if (status != STATUS_OK && verdict->span <= limit) {
    trap_raise_again(&check->trap);
  }
  if (verdict->span > bound) {
    conclude(check, OUTCOME_LONG_SPAN,
             "the span is %s%" PRIu64 ", beyond the bound of %" PRIu64 " for work %" PRIu64
             ", depth %" PRIu64 ", %" PRIu64 " steps and %" PRIu64 " sorts",
             status == STATUS_OK ? "" : "at least ", verdict->span, bound, verdict->cost.work,
             verdict->cost.depth, verdict->cost.steps, verdict->cost.sorts);
  }
}

static void specialize(Check *check) {
  ArgumentWords words = {0};
  for (size_t i = 0; i < check->invocation.argument_count; i++) {
    const HostValue *value = &check->invocation.arguments[i];
    ArgumentShape shape = {value->rank, .sizes = value->sizes};
    if (value->rank == 0) {
      memcpy(&shape.bits, value->data, scalar_bytes(value->scalar));
    }
    argument_words_add(&check->arena, &words, shape);
  }
  Specialization *specialization = ARENA_NEW(&check->arena, Specialization);
  specialization->arguments = words.at;
  module_find_function(&check->module, check->invocation.entry)->specialization = specialization;
}

static void run_checkpoints(void *data) {
  Check *check = data;
  run_source(check);
  if (check->program->is_wide && !check->expected) {
    conclude(check, OUTCOME_NEW_FAILURE, "%s", check->trap.message);
  }
  if (program_is_specialized(check->program)) {
    specialize(check);
  }
  PipelineHooks hooks = {before_pass, after_pass, check};
  pipeline_run(&check->module, pipeline_default(&check->arena), &check->program->settings, &hooks);
  if (check->simulator && remember_code(check)) {
    (check->program->is_wide ? simulate_wide : simulate)(check);
  }
  check->verdict->outcome = check->expected ? OUTCOME_SAME_RESULTS : OUTCOME_SOURCE_FAILS;
}

static _Noreturn void run_child(const Program *program, const char *simulator, Verdict *verdict) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  setrlimit(RLIMIT_CPU, &(struct rlimit){HANG_SECONDS, HANG_SECONDS + 1});
  Check check = {.program = program, .simulator = simulator, .verdict = verdict};
  check.arena.trap = &check.trap;
  check.scratch.trap = &check.trap;
  module_init(&check.module, &check.trap);
  if (trap_run(&check.trap, run_checkpoints, &check) != STATUS_OK) {
    conclude(&check, OUTCOME_ERROR, "%s", check.trap.message);
  }
  _exit(EXIT_SUCCESS);
}

static _Noreturn void give_up(const char *call) {
  fprintf(stderr, "heddle-generate: %s: %s\n", call, strerror(errno));
  exit(STATUS_ENVIRONMENT);
}

Verdict program_check_again(const Program *program, const char *simulator, const Verdict *passed) {
  Verdict *shared =
      mmap(NULL, sizeof(Verdict), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    give_up("mmap");
  }
  shared->history = passed->history;
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    run_child(program, simulator, shared);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    give_up("fork");
  }
  Verdict verdict = *shared;
  munmap(shared, sizeof(Verdict));
  if (status != 0) {
    bool is_signal = WIFSIGNALED(status);
    verdict.outcome = is_signal && WTERMSIG(status) == SIGXCPU ? OUTCOME_HANG : OUTCOME_CRASH;
    snprintf(verdict.detail, sizeof verdict.detail, "%s",
             is_signal ? strsignal(WTERMSIG(status)) : "the process exited");
  }
  return verdict;
}

Verdict program_check(const Program *program, const char *simulator) {
  return program_check_again(program, simulator, &(Verdict){0});
}
