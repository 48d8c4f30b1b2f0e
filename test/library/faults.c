// Makes each of heddle's allocations, and each call of the driver, fail in turn during a tour of
// the interface. The process forks at each one: the child sees the failure, and the parent goes on.
#include "heddle/heddle.h"
#include "test/library/ledger.h"
#include "test/unit/harness/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// The map is in a branch, so the JIT lowers it in the middle of a call.
static const char PROGRAM[] = "entry pick(xs: [n]f32, places: [m]i64) -> [m]f32, f32 {\n"
                              "  picked = if(gt(m, n)) { yield full(0.0f32; shape: m) } else {\n"
                              "    yield map(places) |place| { yield mul(xs[place], 2.0f32) }\n"
                              "  }\n"
                              "  yield picked, xs[0]\n"
                              "}\n";

static struct {
  heddle_context *context;
  heddle_context *interpreter;
  heddle_fence *fence;
  heddle_program *programs[4];
  heddle_value values[6];
  bool is_child;
  bool is_cleaning_up;
  int forks;
  int wrong_children;
} tour;

static bool fork_and_fail(const char *function) {
  if (tour.is_child) {
    return false;
  }
  pid_t child = fork();
  if (child == 0) {
    tour.is_child = true;
    return true;
  }
  int status = 1;
  waitpid(child, &status, 0);
  tour.forks++;
  if (status != 0) {
    tour.wrong_children++;
    fprintf(stderr, "failure %d, of %s, ended with status %#x\n", tour.forks, function, status);
  }
  return false;
}

// Leaves the tour at the first error, which must be the environment's and have a message.
#define TRY_IN(context, call)                                                                      \
  do {                                                                                             \
    heddle_status status_ = (call);                                                                \
    if (status_ != HEDDLE_OK) {                                                                    \
      return status_ == HEDDLE_ENVIRONMENT && *heddle_error_message(context)                       \
                 ? STOPPED                                                                         \
                 : complain(#call, heddle_error_message(context));                                 \
    }                                                                                              \
  } while (0)
#define TRY(call) TRY_IN(tour.context, call)

typedef enum {
  FINISHED,
  STOPPED,
  WENT_WRONG
} Outcome;

static Outcome complain(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  return WENT_WRONG;
}

static heddle_status parse(heddle_context *context, heddle_program **program) {
  return heddle_program_parse(context, HEDDLE_FORMAT_HED, "pick.hed", PROGRAM, strlen(PROGRAM),
                              program);
}

static heddle_status pick(heddle_program *program, int64_t place, heddle_value *results) {
  const heddle_value arguments[] = {
      {HEDDLE_F32, 1, &(int64_t){2}, (float[]){1, 0, 2}, .strides = &(int64_t){2}},
      {HEDDLE_I64, 1, &(int64_t){1}, .data = &place}};
  return heddle_call(program, "pick", arguments, 2, results, 2);
}

// The status of a call that ought to fail its own check. It has room for only one error, so that
// check may also be what it reports when it was made to fail in another way.
static heddle_status as_expected(heddle_status status) {
  if (status == HEDDLE_FAILED) {
    return tour.is_child ? HEDDLE_ENVIRONMENT : HEDDLE_OK;
  }
  return status == HEDDLE_OK ? HEDDLE_INTERNAL : status;
}

static Outcome open_contexts(void) {
  tour.context = heddle_context_new();
  tour.interpreter = heddle_context_new();
  if (!tour.context || !tour.interpreter) {
    return STOPPED;
  }
  TRY(heddle_set_option(tour.context, "cache", "off"));
  TRY(heddle_set_tuning(tour.context, "block_size", "32"));
  TRY(heddle_context_open(tour.context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  TRY_IN(tour.interpreter,
         heddle_context_open(tour.interpreter, HEDDLE_DEVICE_INTERPRETER, 0, NULL));
  return FINISHED;
}

static Outcome build_and_interpret(void) {
  heddle_builder *builder = heddle_builder_new(tour.context);
  if (!builder) {
    return STOPPED;
  }
  heddle_build_function(builder, "main", true);
  heddle_ref count = heddle_build_parameter(builder, "n", HEDDLE_I64, NULL, 0);
  heddle_ref numbers = heddle_build_op(builder, "iota", &count, 1);
  heddle_build_yield(builder, &numbers, 1);
  TRY(heddle_builder_finish(builder, &tour.programs[0]));
  TRY_IN(tour.interpreter, parse(tour.interpreter, &tour.programs[1]));
  TRY_IN(tour.interpreter, pick(tour.programs[1], 1, &tour.values[0]));
  return FINISHED;
}

static Outcome compile(void) {
  const char *text = NULL;
  const void *bytes = NULL;
  size_t count = 0;
  TRY(parse(tour.context, &tour.programs[2]));
  heddle_program *program = tour.programs[2];
  TRY(heddle_program_emit(program, HEDDLE_OUTPUT_IR, &text));
  TRY(heddle_program_emit(program, HEDDLE_OUTPUT_MANIFEST, &text));
  TRY(heddle_program_emit_library(program, "pick", &bytes, &count, &text));
  TRY(heddle_program_save(program, &bytes, &count));
  TRY(heddle_program_load(tour.context, bytes, count, &tour.programs[3]));
  return FINISHED;
}

// A first call compiles. Whichever step of that fails, the next call must succeed.
static Outcome call_and_wait(void) {
  heddle_status first = pick(tour.programs[2], 1, &tour.values[2]);
  if (first != HEDDLE_OK) {
    if (first != HEDDLE_ENVIRONMENT || !*heddle_error_message(tour.context) ||
        pick(tour.programs[2], 1, &tour.values[2]) != HEDDLE_OK) {
      return complain("pick", heddle_error_message(tour.context));
    }
  }
  if (*(const float *)tour.values[2].data != 4 || *(const float *)tour.values[3].data != 1) {
    return complain("pick", "wrong results");
  }
  if (first != HEDDLE_OK) {
    return STOPPED;
  }
  if (tour.is_child) {
    return complain("pick", "the failure was not reported");
  }
  TRY(as_expected(pick(tour.programs[3], 2, &tour.values[2])));
  int64_t size = 0;
  const heddle_value shapes[] = {tour.values[2], {HEDDLE_I64, 1, .sizes = &(int64_t){3}}};
  TRY(heddle_result_sizes(tour.programs[2], "pick", shapes, 2, &size, 1));
  return FINISHED;
}

static Outcome call_on_the_device(void) {
  heddle_value *results = &tour.values[4];
  results[0].flags = HEDDLE_ON_DEVICE;
  results[1].flags = HEDDLE_ON_DEVICE;
  heddle_timing timing;
  TRY(heddle_set_stream(tour.context, NULL));
  TRY(heddle_timing_start(tour.context, true));
  TRY(pick(tour.programs[3], 0, results));
  TRY(heddle_timing_stop(tour.context, &timing));
  heddle_value count = {HEDDLE_I64, .data = &(int64_t){1 << 15}};
  heddle_value_release(&results[1]);
  TRY(heddle_call(tour.programs[0], "main", &count, 1, &results[1], 1));
  struct DLManagedTensorVersioned *tensor = NULL;
  TRY(heddle_value_to_dlpack(tour.context, &results[0], &tensor));
  // A tensor that is refused is still the caller's, and a second attempt is not made to fail.
  heddle_status status = heddle_value_from_dlpack(tour.context, tensor, &results[0]);
  if (status != HEDDLE_OK) {
    heddle_value_from_dlpack(tour.context, tensor, &results[0]);
    return status == HEDDLE_ENVIRONMENT ? STOPPED : complain("from_dlpack", "wrong status");
  }
  heddle_value_release(&tour.values[0]);
  TRY(heddle_value_copy(tour.context, &results[0], &tour.values[0]));
  static const float TOO_MANY_TO_STAGE[40000];
  heddle_value large = {HEDDLE_F32, 1, &(int64_t){40000}, .data = TOO_MANY_TO_STAGE};
  heddle_value_release(&results[1]);
  TRY(heddle_value_copy(tour.context, &large, &results[1]));
  TRY(heddle_fence_new(tour.context, &tour.fence));
  TRY(heddle_sync(tour.context));
  int is_passed = 0;
  TRY(heddle_fence_query(tour.fence, &is_passed));
  return is_passed ? FINISHED : complain("fence_query", "not passed after a sync");
}

static void clean_up(void) {
  tour.is_cleaning_up = !tour.is_child;
  for (size_t i = 0; i < sizeof tour.programs / sizeof tour.programs[0]; i++) {
    heddle_program_free(tour.programs[i]);
  }
  heddle_context_free(tour.context);
  heddle_context_free(tour.interpreter);
  heddle_fence_free(tour.fence);
  for (size_t i = 0; i < sizeof tour.values / sizeof tour.values[0]; i++) {
    heddle_value_release(&tour.values[i]);
  }
}

// Freeing has no way to report an error; everything else must.
static bool take_tour(void) {
  Outcome (*const stages[])(void) = {open_contexts, build_and_interpret, compile, call_and_wait,
                                     call_on_the_device};
  ledger.is_open = true;
  Outcome outcome = FINISHED;
  for (size_t i = 0; outcome == FINISHED && i < sizeof stages / sizeof stages[0]; i++) {
    outcome = stages[i]();
  }
  clean_up();
  ledger.is_open = false;
  bool is_right = outcome == (tour.is_cleaning_up ? FINISHED : STOPPED) &&
                  ledger.host_blocks == 0 && ledger.driver_objects == 0;
  if (!is_right) {
    fprintf(stderr, "outcome %d, with %ld blocks and %ld of the driver's objects left\n", outcome,
            ledger.host_blocks, ledger.driver_objects);
  }
  return is_right;
}

START_TEST(every_failure_is_an_error_and_leaks_nothing) {
  setenv("PTXSIM_SEED", "1", true);
  *(_i == 0 ? &ledger.fails_allocation : &ledger.fails_driver_call) = fork_and_fail;
  bool is_right = take_tour();
  if (tour.is_child) {
    exit(is_right ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  printf("%d %s failed in turn\n", tour.forks, _i == 0 ? "allocations" : "driver calls");
  ck_assert(is_right);
  ck_assert_int_ge(tour.forks, 100);
  ck_assert_int_eq(tour.wrong_children, 0);
}

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, every_failure_is_an_error_and_leaks_nothing, 0, 2);
}
