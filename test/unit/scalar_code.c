// Generated code against ir/scalar.c: every scalar op on every type, at all pairs of the type's
// edge values and on random ones, on the host and on the simulator. Results must have the same
// bits, but for the payloads of NaNs and the last places of the device's math library.
#include "api/locate.h"
#include "frontend/parse.h"
#include "ir/scalar.h"
#include "ir/verify.h"
#include "support/floats.h"
#include "support/text.h"
#include "test/unit/harness/harness.h"
#include "tools/generate/execute.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  CASE_COUNT = 4096,
  BLOCK_THREADS = 128,
  MAX_ULPS = 16, // The most that OpenCL allows a library function; CUDA allows less.
};

// The words of one case.
enum {
  X,
  Y,
  Z,
  DIVISOR,  // Y, unless that is an integer 0.
  EXPONENT, // An i32.
  CASE_WORDS,
};

typedef struct {
  Opcode code;
  Scalar result;
  size_t arity;
  size_t operands[3];
} Probe;

typedef struct {
  Trap trap;
  Arena arena;
  Module module;
  Scalar type;
  bool is_on_device;
  const char *library;
  VECTOR(Probe) probes;
  uint64_t *cases;
  uint64_t *results; // For each case, one for each probe.
} Trial;

static void add_probe(Trial *trial, Opcode code, Scalar result, size_t arity, size_t second) {
  VECTOR_PUSH(&trial->arena, &trial->probes, (Probe){code, result, arity, {X, second, Z}});
}

static void choose_probes(Trial *trial) {
  Scalar type = trial->type;
  for (Opcode code = 0; code < opcode_count(); code++) {
    const OpInfo *info = opcode_info(code);
    if (info->arity > 0 && scalar_is(type, info->operand_classes)) {
      add_probe(trial, code, info->traits & TRAIT_COMPARES ? SCALAR_BOOL : type, info->arity,
                info->traits & TRAIT_DIVIDES ? DIVISOR : Y);
    }
  }
  if (scalar_is(type, CLASS_FLOAT)) {
    add_probe(trial, OP_LDEXP, type, 2, EXPONENT);
  }
  for (Scalar to = SCALAR_BOOL; to <= SCALAR_F64; to++) {
    add_probe(trial, OP_CAST, to, 1, Y);
  }
}

static void write_probe(Text *text, const Probe *probe, size_t position) {
  text_format(text, "  r%zu = %s(", position, opcode_info(probe->code)->name);
  for (size_t i = 0; i < probe->arity; i++) {
    text_format(text, "%sw%zu", i > 0 ? ", " : "", probe->operands[i]);
  }
  if (probe->code == OP_CAST) {
    text_format(text, "; to: %s", scalar_name(probe->result));
  }
  text_format(text, ")\n  store(offset(out, %zu; type: u64); values: 0u64)\n", position);
  text_format(text, "  store(offset(out, %zu; type: u64); values: r%zu)\n", position, position);
}

static void write_program(Text *text, const Trial *trial) {
  text_append(text, "#[level(kernel)] fn probe(cases: ptr, results: ptr, i: i64) -> i64 {\n");
  text_format(text, "  in = offset(cases, mul(i, %d); type: u64)\n", CASE_WORDS);
  text_format(text, "  out = offset(results, mul(i, %zu); type: u64)\n", trial->probes.count);
  for (int i = 0; i < CASE_WORDS; i++) {
    text_format(text, "  w%d = load(offset(in, %d; type: u64); type: %s)\n", i, i,
                scalar_name(i == EXPONENT ? SCALAR_I32 : trial->type));
  }
  for (size_t i = 0; i < trial->probes.count; i++) {
    write_probe(text, &trial->probes.at[i], i);
  }
  text_format(text,
              "  yield i }\n"
              "#[level(kernel)] entry host(cases: ptr, results: ptr) -> i64 {\n"
              "  yield for(%d; init: 0) |i, _| { yield probe(cases, results, i) } }\n"
              "#[level(kernel)] #[kernel(%d)] fn all(cases: ptr, results: ptr) {\n"
              "  i = add(mul(block_id(), %di32), thread_id())\n"
              "  _ = probe(cases, results, cast(i; to: i64)) yield }\n",
              CASE_COUNT, BLOCK_THREADS, BLOCK_THREADS);
  size_t result_count = CASE_COUNT * trial->probes.count;
  text_format(text,
              "#[level(kernel)] entry device(host_cases: ptr) -> ptr, ptr, i64 {\n"
              "  _, cases = allocate(%d; type: u64) upload(cases, host_cases, %d)\n"
              "  buffer, results = allocate(%zu; type: u64) all(cases, results; blocks: %d)\n"
              "  yield buffer, results, %zu }\n",
              CASE_COUNT * CASE_WORDS, 8 * CASE_COUNT * CASE_WORDS, result_count,
              CASE_COUNT / BLOCK_THREADS, result_count);
}

typedef VECTOR(uint64_t) Words;

static void add_integer_edges(Arena *arena, Words *edges, Scalar type) {
  uint64_t width = 8 * scalar_bytes(type);
  uint64_t top = UINT64_C(1) << (width - 1);
  // The last few are just beyond a tie of f16, bf16 or f32, so rounding twice gets them wrong.
  const uint64_t magnitudes[] = {0,       1,          2,
                                 3,       7,          width - 1,
                                 width,   top,        2049,
                                 65520,   0x40400001, 0x4040000000000001,
                                 top - 1, 257,        0x4000004000000001};
  for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
    VECTOR_PUSH(arena, edges, scalar_truncate(type, magnitudes[i]));
    VECTOR_PUSH(arena, edges, scalar_truncate(type, -magnitudes[i]));
  }
}

static void add_float_edges(Arena *arena, Words *edges, Scalar type) {
  const double magnitudes[] = {0, 0.5, 1, 1.5, 2.5, 3, 30.25, 93, 128, 170.5, 256, 65520, 0x1p31,
                               0x1p32, 0x1p63, 0x1p64, INFINITY, NAN,
                               // Ties of f16 and bf16, and just beyond them.
                               0x1p-25, 0x1.0000000001p-25, 0x1.002p0, 0x1.0020000001p0,
                               0x1.0100000001p0};
  for (size_t i = 0; i < COUNT_OF(magnitudes); i++) {
    VECTOR_PUSH(arena, edges, float_from_double(type, magnitudes[i]));
    VECTOR_PUSH(arena, edges, float_from_double(type, -magnitudes[i]));
  }
  VECTOR_PUSH(arena, edges, 1);
  VECTOR_PUSH(arena, edges, float_from_double(type, INFINITY) - 1);
}

static uint64_t next_random(uint64_t *state) {
  *state ^= *state << 13;
  *state ^= *state >> 7;
  *state ^= *state << 17;
  return *state;
}

// Half are any bits, and half are of moderate size. NaNs are quiet, as C leaves the others open.
static uint64_t random_value(Scalar type, uint64_t *state) {
  uint64_t bits = next_random(state);
  bool is_moderate = next_random(state) >> 63;
  if (!scalar_is(type, CLASS_FLOAT)) {
    return scalar_truncate(type, is_moderate ? bits % 141 - 70 : bits);
  }
  bits = scalar_truncate(type, bits);
  if (is_moderate || isnan(float_to_double(type, bits))) {
    return float_from_double(type, (double)(int64_t)next_random(state) * 0x1p-59);
  }
  return bits;
}

static void choose_cases(Trial *trial) {
  static const int32_t exponents[] = {0,    1,    -1,    -25,   16,        -130,     128,
                                      -150, 1024, -1074, -2100, INT32_MAX, INT32_MIN};
  Scalar type = trial->type;
  Words edges = {0};
  (scalar_is(type, CLASS_FLOAT) ? add_float_edges : add_integer_edges)(&trial->arena, &edges, type);
  ck_assert_uint_lt(edges.count * edges.count, CASE_COUNT);
  trial->cases = ARENA_ARRAY(&trial->arena, uint64_t, (size_t)CASE_COUNT *CASE_WORDS);
  uint64_t state = 0x9e3779b97f4a7c15;
  for (size_t i = 0; i < CASE_COUNT; i++) {
    uint64_t *words = &trial->cases[i * CASE_WORDS];
    bool is_edge = i < edges.count * edges.count;
    words[X] = is_edge ? edges.at[i / edges.count] : random_value(type, &state);
    words[Y] = is_edge ? edges.at[i % edges.count] : random_value(type, &state);
    words[Z] = is_edge ? edges.at[next_random(&state) % edges.count] : random_value(type, &state);
    words[DIVISOR] = words[Y] == 0 && !scalar_is(type, CLASS_FLOAT) ? 1 : words[Y];
    words[EXPONENT] = (uint32_t)exponents[i % COUNT_OF(exponents)];
  }
}

static void execute(void *data) {
  Trial *trial = data;
  Text text = {.arena = &trial->arena};
  write_program(&text, trial);
  parse_hed(&trial->module, &trial->arena, "probes.hed", text.bytes, text.length);
  verify_module(&trial->module, &trial->arena, STATUS_INTERNAL);
  Device *device = device_open(&trial->trap, SIMULATOR_PATH);
  Executable *executable = executable_new(device, &trial->module, trial->library);
  trial->results = ARENA_ARRAY(&trial->arena, uint64_t, CASE_COUNT * trial->probes.count);
  HostValue arguments[] = {{.scalar = SCALAR_PTR, .data = (void *)&trial->cases},
                           {.scalar = SCALAR_PTR, .data = (void *)&trial->results}};
  HostValue result = {.scalar = SCALAR_U64, .rank = trial->is_on_device};
  if (trial->is_on_device) {
    executable_call(executable, &trial->arena,
                    &(SimulatedCall){"device", arguments, 1, &result, 1});
    trial->results = result.data;
  } else {
    executable_call(executable, &trial->arena, &(SimulatedCall){"host", arguments, 2, &result, 1});
  }
  executable_free(executable);
  device_close(device);
}

static uint64_t allowed_ulps(const Trial *trial, const Probe *probe) {
  bool is_library = (opcode_info(probe->code)->traits & TRAIT_LIBRARY) != 0;
  bool is_exact = probe->code == OP_REM || probe->code == OP_MOD || probe->code == OP_LDEXP;
  if (!trial->is_on_device || !is_library || is_exact) {
    return 0;
  }
  return scalar_bytes(trial->type) == 2 ? 1 : MAX_ULPS;
}

static bool is_close(const Trial *trial, const Probe *probe, uint64_t actual, uint64_t expected) {
  if (!scalar_is(probe->result, CLASS_FLOAT)) {
    return actual == expected;
  }
  double got = float_to_double(probe->result, actual);
  double wanted = float_to_double(probe->result, expected);
  if (isnan(got) || isnan(wanted)) {
    return isnan(got) && isnan(wanted);
  }
  // Around its zeros, no library's lgamma has a small relative error.
  if (probe->code == OP_LGAMMA && trial->is_on_device &&
      fabs(got - wanted) < (trial->type == SCALAR_F64 ? 1e-14 : 1e-5)) {
    return true;
  }
  return (actual > expected ? actual - expected : expected - actual) <= allowed_ulps(trial, probe);
}

// Reports the first case in which the probe is wrong.
static void check_probe(const Trial *trial, size_t position, Text *report) {
  const Probe *probe = &trial->probes.at[position];
  for (size_t i = 0; i < CASE_COUNT; i++) {
    uint64_t operands[3] = {0};
    for (size_t k = 0; k < probe->arity; k++) {
      operands[k] = trial->cases[i * CASE_WORDS + probe->operands[k]];
    }
    uint64_t expected = 0;
    scalar_evaluate(probe->code, trial->type, probe->result, operands, &expected);
    uint64_t actual = trial->results[i * trial->probes.count + position];
    if (!is_close(trial, probe, actual, expected)) {
      text_format(report, "\n%s of %s %" PRIx64 " %" PRIx64 " gives %s %" PRIx64 ", not %" PRIx64,
                  opcode_info(probe->code)->name, scalar_name(trial->type), operands[0],
                  operands[1], scalar_name(probe->result), actual, expected);
      return;
    }
  }
}

static void run_trial(Scalar type, bool is_on_device, const char *library) {
  Trial trial = {.type = type, .is_on_device = is_on_device, .library = library};
  trial.arena.trap = &trial.trap;
  module_init(&trial.module, &trial.trap);
  choose_probes(&trial);
  choose_cases(&trial);
  ck_assert_msg(trap_run(&trial.trap, execute, &trial) == STATUS_OK, "%s", trial.trap.message);
  Text report = {.arena = &trial.arena};
  for (size_t i = 0; i < trial.probes.count; i++) {
    check_probe(&trial, i, &report);
  }
  ck_assert_msg(report.length == 0, "%s", text_string(&report));
  module_free(&trial.module);
  arena_free(&trial.arena);
}

START_TEST(host) {
  run_trial(_i, false, NULL);
}
END_TEST

START_TEST(device) {
  heddle_context *context = heddle_context_new();
  run_trial(_i, true, locate_math_library(context));
  heddle_context_free(context);
}
END_TEST

// Each of these has other instructions for the narrow floats than sm_90.
static const char *const architectures[] = {"75", "80", "120"};

START_TEST(other_devices) {
  setenv("PTXSIM_ARCH", architectures[_i], true);
  heddle_context *context = heddle_context_new();
  for (Scalar type = SCALAR_BOOL; type <= SCALAR_F64; type++) {
    run_trial(type, true, locate_math_library(context));
  }
  heddle_context_free(context);
}
END_TEST

#ifdef LIBCLC_PATH
START_TEST(device_with_libclc) {
  run_trial(_i, true, LIBCLC_PATH);
}
END_TEST
#endif

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, host, SCALAR_BOOL, SCALAR_F64 + 1);
  tcase_add_loop_test(tests, device, SCALAR_BOOL, SCALAR_F64 + 1);
  tcase_add_loop_test(tests, other_devices, 0, COUNT_OF(architectures));
#ifdef LIBCLC_PATH
  tcase_add_loop_test(tests, device_with_libclc, SCALAR_F16, SCALAR_F64 + 1);
#else
  puts("skipped: there is no libclc that this version of LLVM can read");
#endif
}
