// A bool is true if its byte is not 0, wherever it comes from, and reaches the host as 0 or 1.
#include "test/unit/harness/embedding.h"

static const char PROGRAM[] =
    "entry same(xs: [n]bool) -> [n]bool { yield xs }\n"
    "entry opposite(xs: [n]bool) -> [n]bool { yield map(xs) |x| { yield not(x) } }\n"
    "entry like_last(xs: [n]bool) -> [n]bool {\n"
    "  last = xs[sub(n, 1)]\n"
    "  yield map(xs) |x| { yield eq(x, last) }\n"
    "}\n"
    "entry odd_so_far(xs: [n]bool) -> [n]bool {\n"
    "  yield scan(xs; init: false) |a, b| { yield xor(a, b) }\n"
    "}\n"
    "entry sorted(xs: [n]bool) -> [n]bool { yield sort(xs) }\n"
    "entry toggled(xs: [n]bool) -> [n]bool {\n"
    "  yield hist(xs; at: iota(n); values: full(true; shape: n); init: false) |a, b| {\n"
    "    yield xor(a, b)\n"
    "  }\n"
    "}\n"
    "entry cleared(xs: [n]bool) -> [n]bool {\n"
    "  yield hist(xs; at: iota(4); values: full(false; shape: 4); init: true) |a, b| {\n"
    "    yield and(a, b)\n"
    "  }\n"
    "}\n"
    "entry count(xs: [n]bool, extra: bool) -> i64 {\n"
    "  ones = map(xs) |x| { yield cast(x; to: i64) }\n"
    "  yield add(reduce(ones; init: 0) |a, b| { yield add(a, b) }, cast(extra; to: i64))\n"
    "}\n";

enum {
  COUNT = 8
};

static const uint8_t BYTES[COUNT] = {2, 0, 255, 1, 128, 0, 3, 4};

typedef enum {
  ON_INTERPRETER,
  FROM_HOST,
  FROM_HOST_WITH_GAPS,
  FROM_DEVICE,
  ROUTE_COUNT
} Route;

// The bytes go to the device as integers, so that they arrive as they are.
static heddle_value bools_by(int route) {
  static const int64_t SIZE = COUNT;
  static const int64_t STRIDE = 2;
  static uint8_t spread[2 * COUNT];
  start(route == ON_INTERPRETER ? HEDDLE_DEVICE_INTERPRETER : HEDDLE_DEVICE_SIMULATOR, PROGRAM);
  heddle_value value = {HEDDLE_U8, 1, &SIZE, .data = BYTES};
  if (route == FROM_DEVICE) {
    value = to_device(value);
  } else if (route == FROM_HOST_WITH_GAPS) {
    for (size_t i = 0; i < COUNT; i++) {
      spread[2 * i] = BYTES[i];
    }
    value.data = spread;
    value.strides = &STRIDE;
  }
  value.scalar = HEDDLE_BOOL;
  return value;
}

static void expect_bools(const char *entry, heddle_value bools, const char *digits) {
  heddle_value result = {0};
  SUCCEED(heddle_call(program, entry, &bools, 1, &result, 1));
  for (size_t i = 0; i < COUNT; i++) {
    int byte = ((const uint8_t *)result.data)[i];
    ck_assert_msg(byte == digits[i] - '0', "%s has %d at %zu", entry, byte, i);
  }
  heddle_value_release(&result);
}

START_TEST(any_byte_but_0_is_true) {
  heddle_value bools = bools_by(_i);
  expect_bools("same", bools, "10111011");
  expect_bools("opposite", bools, "01000100");
  expect_bools("like_last", bools, "10111011");
  expect_bools("odd_so_far", bools, "11010010");
  expect_bools("sorted", bools, "00111111");
  expect_bools("toggled", bools, "01000100");
  expect_bools("cleared", bools, "00001011");
  heddle_value first = bools;
  first.rank = 0;
  heddle_value count = {0};
  SUCCEED(heddle_call(program, "count", ARGUMENTS(bools, first), &count, 1));
  expect_result(&count, I64(7));
  heddle_value_release(&bools);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_loop_test(tests, any_byte_but_0_is_true, 0, ROUTE_COUNT);
}
