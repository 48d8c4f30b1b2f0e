// The last part of heddle explain: the estimated time of each kernel that a call launches, and what
// limits it.
//
// That takes a run on the simulator, of a program that may fail, fill the memory or never end. So
// unless the user has asked for the estimate, a child process makes it within limits, and whatever
// goes wrong is only a reason why there is none.
#include "tools/heddle/made_up.h"
#include "tools/heddle/timing.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MAX_SECONDS = 4,
  MAX_ARGUMENT_MEBIBYTES = 128,
  MAX_DEVICE_GIBIBYTES = 2,
};

static const char LIFT_LIMITS[] = "Add --device sim to wait for it.";

typedef struct {
  Job *job;
  EntryCall call;
} Estimation;

static void print_kernel(const heddle_kernel_time *kernel, const heddle_kernel_estimate *estimate) {
  // The driver's name for a kernel has a prefix.
  const char *name = kernel->name + strlen("kernel_");
  printf("  %s: %.1f us", name, 1e3 * estimate->milliseconds);
  if (kernel->launches > 1) {
    printf(" in %" PRIu64 " launches", kernel->launches);
  }
  printf(", limited by %s\n    %s\n", estimate->limit, estimate->meaning);
  printf("    A thread has %s%" PRIu32 " registers; a multiprocessor has %" PRIu32
         " warp%s and %" PRIu64 " bytes of loads in flight.\n",
         estimate->registers_are_exact ? "" : "about ", estimate->registers,
         estimate->resident_warps, estimate->resident_warps == 1 ? "" : "s",
         estimate->bytes_in_flight);
}

static void print_times(const EntryTimes *times) {
  printf("Estimated for an H100, and not measured: %.1f us for a repeated call.\n",
         times->calls.median);
  bool has_exact_registers = true;
  for (size_t i = 0; i < times->one_call.kernel_count; i++) {
    print_kernel(&times->one_call.kernels[i], &times->estimates[i]);
    has_exact_registers &= times->estimates[i].registers_are_exact != 0;
  }
  if (times->one_call.kernel_count == 0) {
    puts("  These arguments launch no kernel.");
  }
  if (!has_exact_registers) {
    puts("Registers are exact only if ptxas is on the PATH.");
  }
}

static void estimate(void *data) {
  const Estimation *estimation = data;
  Job *job = estimation->job;
  EntryCall call = estimation->call;
  setenv("PTXSIM_TIMING", "1", true);
  job_require(job, heddle_context_open(job->context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  if (!times_are_estimates(job)) {
    trap_raise(&job->trap, STATUS_ENVIRONMENT, NOWHERE, "this simulator does not estimate time");
  }
  EntryTimes times = time_entry(job, call.entry, make_up_elements(job, call, stdout));
  print_times(&times);
}

static void print_failure(const Job *job, EntryCall call) {
  const Trap *trap = &job->trap;
  if (!heddle_device_name(job->context)) {
    printf("No estimate, since the simulator cannot be opened: %s\n", trap->message);
    return;
  }
  if (trap->status != STATUS_FAILED) {
    printf("No estimate: %s\n", trap->message);
    if (strstr(trap->message, "out of device memory")) {
      printf("Add --device sim to lift the limit of %d GiB of device memory.\n",
             MAX_DEVICE_GIBIBYTES);
    }
    return;
  }
  fputs("No estimate, since the call fails", stdout);
  if (trap->location.file) {
    printf(" at %s:%u", trap->location.file, trap->location.line);
  }
  printf(": %s\n%s\n", trap->message,
         has_only_a_type(call) ? "Give arrays that it accepts, such as .npy files, to get one."
                               : "Give arguments that it accepts to get one.");
}

static _Noreturn void estimate_as_child(Estimation estimation) {
  sigset_t signals;
  sigemptyset(&signals);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  signal(SIGALRM, SIG_DFL);
  alarm(MAX_SECONDS);
  char bytes[32];
  snprintf(bytes, sizeof bytes, "%" PRIu64, (uint64_t)MAX_DEVICE_GIBIBYTES << 30);
  setenv("PTXSIM_MEMORY", bytes, false);
  if (trap_run(&estimation.job->trap, estimate, &estimation) != STATUS_OK) {
    print_failure(estimation.job, estimation.call);
  }
  fflush(stdout);
  _exit(EXIT_SUCCESS);
}

static void estimate_within_limits(Estimation estimation) {
  EntryCall call = estimation.call;
  if (total_bytes(call.arguments, call.entry->parameter_count) > MAX_ARGUMENT_MEBIBYTES << 20) {
    printf("No estimate, since more than %d MiB of arguments take long to simulate. %s\n",
           MAX_ARGUMENT_MEBIBYTES, LIFT_LIMITS);
    return;
  }
  signal(SIGCHLD, SIG_DFL);
  pid_t child = fork();
  if (child == 0) {
    estimate_as_child(estimation);
  }
  int status = 0;
  bool has_ended = child > 0 && waitpid(child, &status, 0) == child;
  if (has_ended && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
    printf("No estimate, since the simulation takes over %d seconds. %s\n", MAX_SECONDS,
           LIFT_LIMITS);
  } else if (!has_ended || status != 0) {
    puts("No estimate, since the simulator could not run. Add --device sim to see why.");
  }
}

void print_estimate(Job *job, EntryCall call) {
  const char *variable = timing_variable();
  bool is_off = variable && strcmp(variable, "0") == 0;
  Estimation estimation = {job, call};
  putchar('\n');
  // What has been printed so far need not wait, and a child must not print it again.
  fflush(stdout);
  if (!call.entry) {
    puts("To see each kernel's estimated time and what limits it, give arguments or --device sim.");
  } else if (option_given(&job->options, OPTION_DEVICE) || (variable && !is_off)) {
    estimate(&estimation);
  } else if (is_off) {
    puts("No estimate, since PTXSIM_TIMING is 0. Add --device sim to get one.");
  } else {
    estimate_within_limits(estimation);
  }
}
