// A call from start to finish, and the small questions that host code asks in one.
#include "runtime/internal.h"

typedef struct {
  heddle_rt_call call;
  void (*body)(heddle_rt_call *call, void *data);
  void *data;
} RunningCall;

static void run_body(void *data) {
  RunningCall *run = data;
  run->body(&run->call, run->data);
}

// A call that is cut short may leave counters that are not 0, and a record that is not clean.
static void recover(heddle_rt_call *call) {
  failure_wait(call);
  areas_discard(call->runtime);
}

static void make_call(RunningCall *run, const char *entry) {
  Runtime *runtime = run->call.runtime;
  pool_collect(runtime);
  runtime_catch(runtime, run_body, run);
  if (runtime->failure.status != STATUS_OK || !transfer_finish_uploads(runtime)) {
    recover(&run->call);
  } else if (run->call.may_have_failed) {
    failure_defer(&run->call, entry);
  }
  areas_end_launch(runtime);
  pool_release_live(runtime);
}

void runtime_call(Runtime *runtime, const char *entry,
                  void (*body)(heddle_rt_call *call, void *data), void *data) {
  runtime->call_count += entry != NULL;
  if (runtime_enter(runtime)) {
    if (runtime_require_no_capture(runtime, runtime->stream)) {
      make_call(&(RunningCall){{.runtime = runtime}, body, data}, entry);
    }
    runtime_leave(runtime);
  }
  runtime_raise_failure(runtime);
}

bool runtime_may_have_failed_by(const Runtime *runtime, uint64_t call_number) {
  const Records *records = &runtime->records;
  return records->first.status != STATUS_OK ||
         (records->count > 0 && records->calls[0].number <= call_number);
}

void runtime_sync(Runtime *runtime) {
  if (runtime_enter(runtime)) {
    runtime->has_queued_work = true; // The caller may have queued some of its own.
    failure_settle(runtime);
    runtime_wait(runtime);
    pool_collect(runtime);
    pool_release_live(runtime);
    runtime_leave(runtime);
  }
  failure_report_kept(runtime);
  runtime_raise_failure(runtime);
}

int64_t heddle_rt_shared_limit(heddle_rt_call *call) {
  return call->runtime->facts.max_shared_bytes;
}

int64_t heddle_rt_multiprocessors(heddle_rt_call *call) {
  return call->runtime->facts.multiprocessors;
}

// With 2^shift the first power of two not below d, the multiplier is 2^(63 + shift) / d, rounded
// up. It fits in 64 bits, and its excess adds less than 1 / d to the quotient of any n below 2^63.
void heddle_rt_reciprocal(int64_t divisor, uint64_t result[2]) {
  uint64_t d = divisor < 1 ? 1 : (uint64_t)divisor;
  unsigned shift = d == 1 ? 0 : 64 - (unsigned)__builtin_clzll(d - 1);
  __uint128_t power = (__uint128_t)1 << (63 + shift);
  result[0] = (uint64_t)((power + d - 1) / d);
  result[1] = shift;
}
