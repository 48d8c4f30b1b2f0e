// Failures of the program itself: reading a kernel's from the device, and putting one into words.
#include "runtime/internal.h"

#include "support/floats.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void append(RuntimeFailure *failure, const char *text) {
  size_t length = strlen(failure->message);
  snprintf(failure->message + length, sizeof failure->message - length, "%s", text);
}

static void append_value(RuntimeFailure *failure, Scalar scalar, uint64_t word) {
  uint64_t bits = scalar_truncate(scalar, word);
  char text[FLOAT_TEXT_BYTES] = "";
  if (scalar == SCALAR_BOOL) {
    snprintf(text, sizeof text, "%s", bits ? "true" : "false");
  } else if (scalar_is(scalar, CLASS_FLOAT)) {
    text[float_print(scalar, bits, text)] = '\0';
  } else if (scalar_is(scalar, CLASS_SIGNED)) {
    snprintf(text, sizeof text, "%" PRId64, scalar_to_integer(scalar, bits));
  } else {
    snprintf(text, sizeof text, "%" PRIu64, bits);
  }
  append(failure, text);
}

// Null if neither the entry nor a launcher of it has a site with this number.
static const heddle_rt_site *find_site(const LoadedCode *entry, uint32_t number) {
  for (uint32_t i = 0; i <= entry->code.launcher_call_count; i++) {
    const LoadedCode *loaded = i == 0 ? entry : entry->launchers[i - 1];
    if (loaded && number - loaded->first_site < loaded->code.tables->site_count) {
      return &loaded->code.tables->sites[number - loaded->first_site];
    }
  }
  return NULL;
}

// Adds to the message that is there.
static void describe(RuntimeFailure *failure, const LoadedCode *entry, uint32_t number,
                     const uint64_t *values) {
  const heddle_rt_site *site = find_site(entry, number);
  if (!site) {
    append(failure, "a failure record names no place in the program");
    failure->status = STATUS_INTERNAL;
    failure->location = NOWHERE;
    return;
  }
  append(failure, site->text[0]);
  for (uint32_t i = 0; i < site->value_count; i++) {
    append_value(failure, (Scalar)site->value_types[i], values[i]);
    append(failure, site->text[i + 1]);
  }
  failure->status = STATUS_FAILED;
  failure->location = (Location){site->file, site->line, site->column};
}

static void fail_at(heddle_rt_call *call, uint32_t site, const uint64_t *values) {
  call->runtime->failure.message[0] = '\0';
  describe(&call->runtime->failure, call->entry, site, values);
}

static size_t record_bytes(const heddle_rt_call *call) {
  return sizeof(heddle_rt_failure) + call->entry->code.tables->most_site_values * sizeof(uint64_t);
}

uint64_t failure_record(heddle_rt_call *call) {
  if (call->record != 0) {
    return call->record;
  }
  Runtime *runtime = call->runtime;
  Records *records = &runtime->records;
  uint64_t bytes = record_bytes(call);
  bool is_full =
      records->count == MAX_UNCHECKED_CALLS || records->used_bytes + bytes > RECORD_AREA_BYTES;
  if (is_full && !failure_settle(runtime)) {
    return 0;
  }
  uint64_t start =
      area_reserve(runtime, &records->area, bytes > RECORD_AREA_BYTES ? bytes : RECORD_AREA_BYTES);
  call->record = start == 0 ? 0 : start + records->used_bytes;
  return call->record;
}

// A copy of device memory, which the caller frees; null on failure.
static void *fetch(Runtime *runtime, uint64_t address, size_t bytes) {
  void *copy = malloc(bytes);
  if (!copy) {
    runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
    return NULL;
  }
  if (!DRIVER_QUEUE(runtime, cuMemcpyDtoHAsync, copy, address, bytes) || !runtime_wait(runtime)) {
    free(copy);
    return NULL;
  }
  return copy;
}

bool failure_is_possible(const heddle_rt_call *call) {
  const Records *records = &call->runtime->records;
  return call->may_have_failed || records->count > 0 || records->first.status != STATUS_OK;
}

bool failure_report_kept(Runtime *runtime) {
  RuntimeFailure *kept = &runtime->records.first;
  if (runtime->failure.status == STATUS_OK && kept->status != STATUS_OK) {
    runtime->failure = *kept;
    kept->status = STATUS_OK;
  }
  return runtime->failure.status == STATUS_OK;
}

// An earlier call's failure comes first, since this call may have read what that one left.
bool failure_wait(heddle_rt_call *call) {
  Runtime *runtime = call->runtime;
  uint32_t *failed_launch = &runtime->pinned->failed_launch;
  bool must_look = call->may_have_failed;
  call->may_have_failed = false;
  call->polls = 0;
  bool has_looked = must_look && DRIVER_QUEUE(runtime, cuMemcpyDtoHAsync, failed_launch,
                                              call->record, sizeof *failed_launch);
  bool has_deferred_calls = runtime->records.count > 0;
  bool is_settled = failure_settle(runtime);
  bool is_idle = runtime_wait(runtime) && is_settled;
  bool has_kept = runtime->failure.status == STATUS_OK && !failure_report_kept(runtime);
  if (is_idle && !has_kept && has_looked && *failed_launch != 0) {
    heddle_rt_failure *record = fetch(runtime, call->record, record_bytes(call));
    // Whatever has gone wrong on the host since then came later in the program.
    if (record) {
      fail_at(call, record->site, record->values);
    }
    free(record);
  }
  if (has_deferred_calls) {
    call->record = 0; // Settling has taken back all records, and the next launch gets a new one.
  }
  return runtime->failure.status == STATUS_OK;
}

int32_t heddle_rt_await_arguments(heddle_rt_call *call) {
  return status_of(!call->has_doubtful_argument || failure_wait(call));
}

int32_t heddle_rt_poll(heddle_rt_call *call, int64_t period) {
  return status_of(!call->may_have_failed || ++call->polls < period || failure_wait(call));
}

// A kernel that has failed did so earlier in the program, so its failure is the one to report.
void heddle_rt_fail(heddle_rt_call *call, uint32_t site, const uint64_t *values) {
  if ((!call->may_have_failed && call->runtime->failure.status == STATUS_OK) ||
      failure_wait(call)) {
    fail_at(call, site, values);
  }
}

void failure_defer(heddle_rt_call *call, const char *entry) {
  Records *records = &call->runtime->records;
  records->calls[records->count++] =
      (Unchecked){call->entry, entry, call->runtime->call_count, records->used_bytes};
  records->used_bytes += record_bytes(call);
}

static void keep_failure(Records *records, const Unchecked *call, const heddle_rt_failure *record) {
  RuntimeFailure *first = &records->first;
  snprintf(first->message, sizeof first->message, "in call %" PRIu64 ", of '%s': ", call->number,
           call->entry);
  describe(first, call->code, record->site, record->values);
  if (first->location.file) {
    snprintf(records->file, sizeof records->file, "%s", first->location.file);
    first->location.file = records->file;
  }
}

// Returns whether all the records are still zeros.
static bool check_records(Records *records, const char *copy) {
  for (size_t i = 0; i < records->count; i++) {
    const heddle_rt_failure *record = (const void *)(copy + records->calls[i].record_offset);
    if (record->launch != 0 && records->first.status == STATUS_OK) {
      keep_failure(records, &records->calls[i], record);
    }
    if (record->launch != 0) {
      return false;
    }
  }
  return true;
}

bool failure_settle(Runtime *runtime) {
  Records *records = &runtime->records;
  if (records->count == 0) {
    return true;
  }
  char *copy = fetch(runtime, records->area.allocation->buffer.address, records->used_bytes);
  bool is_fetched = copy != NULL;
  if (!is_fetched || !check_records(records, copy)) {
    area_discard(runtime, &records->area);
  }
  free(copy);
  records->count = 0;
  records->used_bytes = 0;
  return is_fetched;
}
