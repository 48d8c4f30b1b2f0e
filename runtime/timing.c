// The device's time between two moments, and for each kernel that is launched between them.
#include "runtime/internal.h"

#include "support/vector.h"

#include <stdlib.h>
#include <string.h>

enum {
  MAX_OPEN_LAUNCHES = 1024
};

typedef struct {
  DriverEvent start;
  DriverEvent stop;
  size_t kernel; // A position in the timer's list.
} TimedInterval;

typedef struct Timer {
  bool is_running;
  TimedInterval whole;
  // The launches whose times have not been read yet. Events are made when first needed, and kept.
  TimedInterval launches[MAX_OPEN_LAUNCHES];
  size_t launch_count;
  Arena arena;
  VECTOR(heddle_kernel_time) kernels;
  bool is_estimated;
  // These two go with `kernels`.
  VECTOR(heddle_kernel_estimate) estimates;
  VECTOR(double) longest_launches;
} Timer;

static bool record(Runtime *runtime, DriverEvent *event) {
  return (*event || DRIVER_CALL(runtime, cuEventCreate, event, DRIVER_EVENT_TIMED)) &&
         DRIVER_QUEUE(runtime, cuEventRecord, *event);
}

static bool add_elapsed(Runtime *runtime, const TimedInterval *interval, double *milliseconds) {
  float elapsed = 0;
  bool is_read =
      DRIVER_CALL(runtime, cuEventElapsedTime, &elapsed, interval->start, interval->stop);
  *milliseconds += elapsed;
  return is_read;
}

static bool is_estimating(const Runtime *runtime, DriverEvent recorded) {
  heddle_kernel_estimate unused;
  return runtime->driver.call_ptxsimEventEstimate &&
         runtime->driver.call_ptxsimEventEstimate(&unused, recorded) != DRIVER_NOT_SUPPORTED;
}

static bool add_estimate(Runtime *runtime, const TimedInterval *interval) {
  heddle_kernel_estimate launch = {0};
  bool is_read = DRIVER_CALL(runtime, ptxsimEventEstimate, &launch, interval->stop);
  heddle_kernel_estimate *total = &runtime->timer->estimates.at[interval->kernel];
  heddle_kernel_estimate before = *total;
  double *longest = &runtime->timer->longest_launches.at[interval->kernel];
  if (launch.milliseconds >= *longest) {
    *longest = launch.milliseconds;
    *total = launch;
  }
  total->milliseconds = before.milliseconds + launch.milliseconds;
  total->dram_bytes = before.dram_bytes + launch.dram_bytes;
  total->l2_bytes = before.l2_bytes + launch.l2_bytes;
  return is_read;
}

static bool read_launches(Runtime *runtime) {
  Timer *timer = runtime->timer;
  bool succeeded = runtime_wait(runtime);
  for (size_t i = 0; succeeded && i < timer->launch_count; i++) {
    heddle_kernel_time *time = &timer->kernels.at[timer->launches[i].kernel];
    time->launches++;
    succeeded = add_elapsed(runtime, &timer->launches[i], &time->milliseconds) &&
                (!timer->is_estimated || add_estimate(runtime, &timer->launches[i]));
  }
  timer->launch_count = 0;
  return succeeded;
}

typedef struct {
  Timer *timer;
  const char *name;
} NewKernel;

static void add_kernel(void *data) {
  const NewKernel *kernel = data;
  Arena *arena = &kernel->timer->arena;
  const char *name = arena_string(arena, kernel->name, strlen(kernel->name));
  VECTOR_PUSH(arena, &kernel->timer->estimates,
              (heddle_kernel_estimate){.limit = "", .meaning = ""});
  VECTOR_PUSH(arena, &kernel->timer->longest_launches, 0);
  VECTOR_PUSH(arena, &kernel->timer->kernels, (heddle_kernel_time){.name = name});
}

bool timing_begin_launch(Runtime *runtime, const char *kernel) {
  Timer *timer = runtime->timer;
  size_t position = 0;
  while (position < timer->kernels.count && strcmp(timer->kernels.at[position].name, kernel) != 0) {
    position++;
  }
  if (position == timer->kernels.count &&
      !runtime_catch(runtime, add_kernel, &(NewKernel){timer, kernel})) {
    return false;
  }
  if (timer->launch_count == MAX_OPEN_LAUNCHES && !read_launches(runtime)) {
    return false;
  }
  TimedInterval *launch = &timer->launches[timer->launch_count];
  launch->kernel = position;
  return record(runtime, &launch->start);
}

bool timing_end_launch(Runtime *runtime) {
  Timer *timer = runtime->timer;
  bool is_recorded = record(runtime, &timer->launches[timer->launch_count].stop);
  timer->launch_count += is_recorded;
  return is_recorded;
}

void runtime_start_timing(Runtime *runtime, bool times_each_kernel) {
  if (!runtime->timer) {
    runtime->timer = trap_allocate(runtime->trap, sizeof(Timer));
    runtime->timer->arena.trap = runtime->trap;
  }
  Timer *timer = runtime->timer;
  arena_free(&timer->arena);
  memset(&timer->kernels, 0, sizeof timer->kernels);
  memset(&timer->estimates, 0, sizeof timer->estimates);
  memset(&timer->longest_launches, 0, sizeof timer->longest_launches);
  timer->launch_count = 0;
  timer->is_running = false;
  if (runtime_enter(runtime)) {
    timer->is_running = record(runtime, &timer->whole.start);
    timer->is_estimated = timer->is_running && is_estimating(runtime, timer->whole.start);
    runtime_leave(runtime);
  }
  runtime->times_each_kernel = timer->is_running && times_each_kernel;
  runtime_raise_failure(runtime);
}

heddle_timing runtime_stop_timing(Runtime *runtime) {
  Timer *timer = runtime->timer;
  if (!timer || !timer->is_running) {
    trap_raise(runtime->trap, STATUS_REJECTED, NOWHERE, "timing has not been started");
  }
  timer->is_running = false;
  runtime->times_each_kernel = false;
  heddle_timing timing = {.kernel_count = timer->kernels.count, .kernels = timer->kernels.at};
  if (runtime_enter(runtime)) {
    if (record(runtime, &timer->whole.stop) && read_launches(runtime)) {
      add_elapsed(runtime, &timer->whole, &timing.milliseconds);
    }
    runtime_leave(runtime);
  }
  runtime_raise_failure(runtime);
  return timing;
}

bool runtime_timing_estimates(const Runtime *runtime, const heddle_kernel_estimate **estimates) {
  const Timer *timer = runtime->timer;
  bool is_estimated = timer && timer->is_estimated && !timer->is_running;
  if (is_estimated && estimates) {
    *estimates = timer->estimates.at;
  }
  return is_estimated;
}

static void destroy_interval(Runtime *runtime, const TimedInterval *interval) {
  runtime_destroy_event(runtime, interval->start);
  runtime_destroy_event(runtime, interval->stop);
}

void timing_free(Runtime *runtime) {
  Timer *timer = runtime->timer;
  if (!timer) {
    return;
  }
  destroy_interval(runtime, &timer->whole);
  for (size_t i = 0; i < MAX_OPEN_LAUNCHES; i++) {
    destroy_interval(runtime, &timer->launches[i]);
  }
  arena_free(&timer->arena);
  free(timer);
}
