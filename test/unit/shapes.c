// Calls of examples/dynamic.hed with random shapes, held against the interpreter.
#include "test/unit/harness/variants.h"
#include "tools/generate/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  ALL_CALLS = 10002,
  CALLS_IN_ANY_LAYOUT = 150,
  MAX_VARIANTS = 32,
  MAX_AXES = 3,
  MAX_ARGUMENTS = 5,
  MAX_RESULTS = 2,
  MAX_OFFSET = 3,
};

// The arguments of a call, of which only the arrays' scalars and sizes are known so far.
typedef struct {
  size_t count;
  heddle_value values[MAX_ARGUMENTS];
  int64_t sizes[MAX_ARGUMENTS][MAX_AXES];
  int64_t strides[MAX_ARGUMENTS][MAX_AXES];
  int64_t scalars[MAX_ARGUMENTS];
} Call;

static Random choices;
static heddle_context *oracle_context;
static heddle_program *oracle;

static int64_t between(int64_t least, int64_t greatest) {
  return least + (int64_t)random_below(&choices, (size_t)(greatest - least + 1));
}

static int64_t any_size(void) {
  return one_in(&choices, 12) ? between(5, 20) : between(0, 4);
}

// Mostly a size that broadcasts to this one.
static int64_t size_under(int64_t size) {
  if (one_in(&choices, 16)) {
    return any_size();
  }
  return one_in(&choices, 3) ? 1 : size;
}

static int64_t *add_array(Call *call, heddle_scalar scalar, size_t rank) {
  int64_t *sizes = call->sizes[call->count];
  call->values[call->count++] = (heddle_value){.scalar = scalar, .rank = rank, .sizes = sizes};
  for (size_t axis = 0; axis < rank; axis++) {
    sizes[axis] = any_size();
  }
  return sizes;
}

static void add_scalar(Call *call, int64_t number) {
  int64_t *scalar = &call->scalars[call->count];
  *scalar = number;
  call->values[call->count++] = (heddle_value){.scalar = HEDDLE_I64, .data = scalar};
}

static void draw_bias_add(Call *call) {
  int64_t *left = add_array(call, HEDDLE_F32, 2);
  int64_t *right = add_array(call, HEDDLE_F32, 2);
  for (size_t axis = 0; axis < 2; axis++) {
    right[axis] = size_under(left[axis]);
    left[axis] = size_under(left[axis]);
  }
}

static void draw_group_sums(Call *call) {
  const int64_t *sizes = add_array(call, HEDDLE_I32, 3);
  int64_t groups = 1;
  for (size_t axis = 0; axis < 3; axis++) {
    groups *= one_in(&choices, 2) ? sizes[axis] : 1;
  }
  add_scalar(call, one_in(&choices, 3) ? between(-1, 8) : groups);
}

static void draw_pad_then_slice(Call *call) {
  add_array(call, HEDDLE_I32, 1);
  add_scalar(call, between(-2, 3));
  add_scalar(call, between(-2, 3));
  add_scalar(call, between(-6, 3));
  add_scalar(call, between(-3, 9));
}

static void draw_stack(Call *call) {
  const int64_t *top = add_array(call, HEDDLE_I32, 2);
  int64_t *row = add_array(call, HEDDLE_I32, 2);
  int64_t copies = row[0];
  row[0] = size_under(copies);
  row[1] = size_under(top[1]);
  add_scalar(call, one_in(&choices, 10) ? between(-2, -1) : copies);
}

static void draw_best(Call *call) {
  const int64_t *sizes = add_array(call, HEDDLE_F32, 2);
  add_scalar(call, one_in(&choices, 10) ? between(-1, 5) : between(0, sizes[1]));
}

static void draw_moments(Call *call) {
  add_array(call, HEDDLE_F64, 2);
}

static const struct {
  const char *name;
  void (*draw)(Call *call);
} ENTRIES[] = {
    {"bias_add", draw_bias_add}, {"group_sums", draw_group_sums},
    {"stack", draw_stack},       {"pad_then_slice", draw_pad_then_slice},
    {"best", draw_best},         {"moments", draw_moments},
};

static size_t element_bytes(heddle_scalar scalar) {
  return scalar == HEDDLE_F64 || scalar == HEDDLE_I64 ? 8 : 4;
}

static int64_t element_count(const heddle_value *array) {
  int64_t count = 1;
  for (size_t axis = 0; axis < array->rank; axis++) {
    count *= array->sizes[axis];
  }
  return count;
}

static double element_at(const heddle_value *array, int64_t position) {
  switch (array->scalar) {
  case HEDDLE_I32:
    return ((const int32_t *)array->data)[position];
  case HEDDLE_I64:
    return (double)((const int64_t *)array->data)[position];
  case HEDDLE_F32:
    return ((const float *)array->data)[position];
  default:
    return ((const double *)array->data)[position];
  }
}

// Small integers, so that there are ties.
static void *random_elements(heddle_scalar scalar, int64_t count) {
  void *elements = malloc((size_t)count * element_bytes(scalar));
  for (int64_t i = 0; i < count; i++) {
    int32_t number = (int32_t)between(-9, 9);
    if (scalar == HEDDLE_I32) {
      ((int32_t *)elements)[i] = number;
    } else if (scalar == HEDDLE_F32) {
      ((float *)elements)[i] = (float)number;
    } else {
      ((double *)elements)[i] = number;
    }
  }
  return elements;
}

// Each axis is dense, repeated, spaced out or reversed. Returns the offset of the first element.
static int64_t draw_strides(const heddle_value *array, int64_t *strides) {
  static const int64_t FACTORS[] = {1, 1, 1, 1, 0, 2, -1};
  int64_t offset = one_in(&choices, 2) ? 0 : between(1, MAX_OFFSET);
  int64_t span = 1;
  for (size_t axis = array->rank; axis-- > 0;) {
    int64_t factor = RANDOM_ITEM(&choices, FACTORS);
    strides[axis] = factor * span;
    span *= array->sizes[axis] * (factor == 2 ? 2 : 1);
    offset += factor < 0 && span > 0 ? span + strides[axis] : 0;
  }
  return element_count(array) > 0 ? offset : 0;
}

// An array's elements, with room for any of those strides, in both memories.
typedef struct {
  void *host;
  heddle_value device;
} Storage;

static Storage store_array(heddle_value *array, int64_t offset, heddle_value *on_device) {
  int64_t room = (element_count(array) << (array->strides ? array->rank : 0)) + MAX_OFFSET;
  Storage storage = {.host = random_elements(array->scalar, room)};
  storage.device = to_device((heddle_value){array->scalar, 1, &room, .data = storage.host});
  size_t skipped = (size_t)offset * element_bytes(array->scalar);
  array->data = (const char *)storage.host + skipped;
  *on_device = *array;
  on_device->data = (const char *)storage.device.data + skipped;
  on_device->flags = HEDDLE_ON_DEVICE;
  return storage;
}

static void expect_alike(const heddle_value *result, const heddle_value *expected) {
  ck_assert_mem_eq(result->sizes, expected->sizes, expected->rank * sizeof *expected->sizes);
  double tolerance = expected->scalar == HEDDLE_F64 ? 1e-10 : 0;
  for (int64_t i = 0; i < element_count(expected); i++) {
    double got = element_at(result, i);
    double wanted = element_at(expected, i);
    if (!(fabs(got - wanted) <= tolerance) && !(isnan(got) && isnan(wanted))) {
      ck_abort_msg("element %ld is %g, not %g", (long)i, got, wanted);
    }
  }
}

typedef enum {
  OUTCOME_FAILED,
  OUTCOME_EMPTY,
  OUTCOME_FILLED,
  OUTCOME_COUNT
} Outcome;

static Outcome compare_call(const char *name, const Call *call, const heddle_value *on_device) {
  const heddle_entry *entry = NULL;
  SUCCEED(heddle_program_entry(program, name, &entry));
  size_t count = entry->result_count;
  heddle_value expected[MAX_RESULTS] = {0};
  heddle_value results[MAX_RESULTS] = {0};
  heddle_status status = heddle_call(oracle, name, call->values, call->count, expected, count);
  EXPECT(heddle_call(program, name, on_device, call->count, results, count), status, "");
  if (status != HEDDLE_OK) {
    ck_assert_int_eq(status, HEDDLE_FAILED);
    ck_assert_uint_eq(heddle_error_location(context).line,
                      heddle_error_location(oracle_context).line);
    return OUTCOME_FAILED;
  }
  Outcome outcome = OUTCOME_EMPTY;
  for (size_t i = 0; i < count; i++) {
    expect_alike(&results[i], &expected[i]);
    outcome = element_count(&expected[i]) > 0 ? OUTCOME_FILLED : outcome;
    heddle_value_release(&results[i]);
    heddle_value_release(&expected[i]);
  }
  return outcome;
}

static Outcome make_random_call(size_t entry, bool has_any_layout) {
  Call call = {0};
  ENTRIES[entry].draw(&call);
  heddle_value on_device[MAX_ARGUMENTS];
  Storage storage[MAX_ARGUMENTS] = {0};
  for (size_t i = 0; i < call.count; i++) {
    heddle_value *value = &call.values[i];
    on_device[i] = *value;
    if (value->rank > 0) {
      value->strides = has_any_layout ? call.strides[i] : NULL;
      int64_t offset = has_any_layout ? draw_strides(value, call.strides[i]) : 0;
      storage[i] = store_array(value, offset, &on_device[i]);
    }
  }
  Outcome outcome = compare_call(ENTRIES[entry].name, &call, on_device);
  for (size_t i = 0; i < call.count; i++) {
    free(storage[i].host);
    heddle_value_release(&storage[i].device);
  }
  return outcome;
}

static void start_both(const char *variant_limit) {
  static char text[1 << 14];
  FILE *file = fopen(SOURCE_FOLDER "/examples/dynamic.hed", "r");
  ck_assert(file && fread(text, 1, sizeof text - 1, file) > 0);
  fclose(file);
  start(HEDDLE_DEVICE_INTERPRETER, text);
  oracle_context = context;
  oracle = program;
  new_context();
  SUCCEED(heddle_set_option(context, "variant-limit", variant_limit));
  start(HEDDLE_DEVICE_SIMULATOR, text);
}

static void free_oracle(void) {
  heddle_program_free(oracle);
  heddle_context_free(oracle_context);
}

START_TEST(few_variants_serve_all_shapes) {
  start_both("1000000");
  const char *name = ENTRIES[_i].name;
  size_t outcomes[OUTCOME_COUNT] = {0};
  size_t calls = ALL_CALLS / COUNT_OF(ENTRIES);
  for (size_t i = 0; i < calls; i++) {
    size_t variants = count_variants(name);
    Outcome outcome = make_random_call((size_t)_i, false);
    if (outcome == OUTCOME_EMPTY && outcomes[OUTCOME_EMPTY] > 0) {
      ck_assert_uint_eq(count_variants(name), variants);
    }
    outcomes[outcome]++;
  }
  printf("%s: %zu variants for %zu calls with results, %zu with empty ones and %zu that fail\n",
         name, count_variants(name), outcomes[OUTCOME_FILLED], outcomes[OUTCOME_EMPTY],
         outcomes[OUTCOME_FAILED]);
  fflush(stdout);
  ck_assert_uint_le(count_variants(name), MAX_VARIANTS);
  ck_assert_uint_gt(outcomes[OUTCOME_FILLED], calls / 3);
  // No size can be inferred beside 0 groups.
  ck_assert(outcomes[OUTCOME_EMPTY] > 1 || ENTRIES[_i].draw == draw_group_sums);
}

START_TEST(the_generic_code_takes_over_at_the_limit) {
  start_both("4");
  for (size_t i = 0; i < CALLS_IN_ANY_LAYOUT; i++) {
    make_random_call((size_t)_i, true);
  }
  ck_assert_uint_eq(count_variants(ENTRIES[_i].name), 4);
  heddle_variant generic;
  ck_assert(heddle_program_variant(program, ENTRIES[_i].name, 4, &generic) && generic.is_generic);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_checked_fixture(tests, NULL, free_oracle);
  tcase_add_loop_test(tests, few_variants_serve_all_shapes, 0, COUNT_OF(ENTRIES));
  tcase_add_loop_test(tests, the_generic_code_takes_over_at_the_limit, 0, COUNT_OF(ENTRIES));
}
