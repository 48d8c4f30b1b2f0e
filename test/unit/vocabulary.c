// The words in which kernels are written. Each test writes an entry of one i64, and runs it on the
// simulator.
#include "kernels/vocabulary/vocabulary.h"
#include "test/unit/harness/embedding.h"

#include "ir/print.h"

enum {
  THREADS = 64
};

static Trap trap;
static Module module;
static Builder builder;
static HostCode code;
static HostCode *const host = &code;
static Host n;

static void begin(void) {
  static const Settings settings;
  new_context();
  module_init(&module, &trap);
  builder = (Builder){.module = &module};
  code = (HostCode){&builder, &module.arena, .settings = &settings};
  Function *entry = function_begin(&builder, "main", LEVEL_KERNEL);
  entry->is_entry = true;
  n = as_host(function_add_parameter(&builder, entry, scalar_type(SCALAR_I64)));
}

static void end(void) {
  module_free(&module);
  free_context();
}

static void finish(Host result) {
  function_add_result(&builder, builder.region->function, result.value->type);
  region_end(&builder, VALUES(result.value));
  Text text = {.arena = &module.arena};
  print_module(&text, &module);
  start(HEDDLE_DEVICE_SIMULATOR, text_string(&text));
}

static void expect_call(int64_t argument, int64_t expected) {
  heddle_value result = {0};
  SUCCEED(heddle_call(program, "main", ARGUMENTS(I64(argument)), &result, 1));
  expect_result(&result, I64(expected));
}

// A kernel whose threads add to one word.
static Kernel *begin_kernel(Host blocks, HostArray *word) {
  *word = host_allocate(host, SCALAR_I64, (Hosts){0});
  host_write(host, host_pointer(*word), i64(host, 0));
  return kernel_new(host, "kernel", NOWHERE, THREADS, blocks);
}

static void finish_kernel(Kernel *k, HostArray word) {
  kernel_end(k);
  emit_launch(k);
  Host total = host_read(host, host_pointer(word));
  host_release(host, word);
  finish(total);
}

START_TEST(each_arm_starts_from_what_the_variables_held_before) {
  Host x = i64(host, 100);
  Host y = i64(host, 1);
  IF (host, lt(host, n, 0), VAR(x), VAR(y)) {
    x = add(host, x, n);
    y = i64(host, 2);
  } else IF (host, gt(host, n, 10), VAR(x)) {
    x = sub(host, x, n);
  }
  finish(mul(host, x, y));
  expect_call(-3, 194);
  expect_call(5, 100);
  expect_call(30, 70);
}

START_TEST(a_literal_condition_generates_one_arm_and_no_branch) {
  int first = 0;
  int second = 0;
  IF (host, lt(host, 2, 1)) {
    first++;
  } else {
    second++;
  }
  ck_assert(first == 0 && second == 1);
  ck_assert_ptr_null(builder.region->first);
}

START_TEST(an_integer_takes_the_type_of_the_operand_beside_it) {
  Host narrow = i32(host, n);
  ck_assert_int_eq(sub(host, 1, narrow).value->type.scalar, SCALAR_I32);
  ck_assert_int_eq(choose(host, eq(host, n, 0), sizeof(int), narrow).value->type.scalar,
                   SCALAR_I32);
  ck_assert_int_eq(add(host, 1, 2).value->type.scalar, SCALAR_I64);
}

START_TEST(operands_are_emitted_from_left_to_right) {
  add(host, mul(host, n, n), shr(host, n, 1));
  ck_assert_int_eq(builder.region->first->code, OP_MUL);
}

START_TEST(a_host_value_becomes_one_parameter_and_is_cast_on_the_host) {
  Kernel *k = kernel_new(host, "kernel", NOWHERE, THREADS, n);
  add(k, n, mul(k, n, i64(host, 3)));
  ck_assert_uint_eq(k->arguments.count, 1);
  ck_assert_int_eq(i32(k, n)->kind, VALUE_PARAMETER);
  ck_assert_int_eq(builder.region->last->code, OP_CAST);
}

// The number of odd i below n, times 1000, plus their sum.
START_TEST(loops_and_branches_carry_tuples) {
  HostArray word;
  Kernel *k = begin_kernel(i64(host, 2), &word);
  Values pair = values_repeat(k->arena, i64(k, 0), 2);
  FOR (k, i, global_thread_id(k), n, 2 * (int64_t)THREADS, VAR(pair)) {
    IF (k, is_false(k, is_multiple(k, i, 2)), VAR(pair)) {
      pair.at[0] = add(k, pair.at[0], 1);
      pair.at[1] = add(k, pair.at[1], i);
    }
  }
  atomic(k, imported_pointer(k, word), "add", add(k, mul(k, pair.at[0], 1000), pair.at[1]));
  finish_kernel(k, word);
  expect_call(0, 0);
  expect_call(7, 3009);
  expect_call(1000, 750000);
}

// Whole steps of 64 count 1000 in each thread, and the elements after them count 1.
START_TEST(a_loop_goes_on_from_where_whole_steps_stopped) {
  HostArray word;
  Kernel *k = begin_kernel(i64(host, 1), &word);
  Value *ahead = global_thread_id(k);
  Value *i = ahead;
  Value *sum = i64(k, 0);
  FOR_WHOLE_STEPS (k, i, ahead, n, THREADS, VAR(sum)) {
    sum = add(k, sum, 1000);
  }
  FOR_FROM (k, i, n, THREADS, VAR(sum)) {
    sum = add(k, sum, 1);
  }
  atomic(k, imported_pointer(k, word), "add", sum);
  finish_kernel(k, word);
  expect_call(63, 63);
  expect_call(64, 64000);
  expect_call(130, 128002);
}

// Three times the number of halvings that leave 1, in every thread.
START_TEST(while_tests_first_and_repeat_counts) {
  HostArray word;
  Kernel *k = begin_kernel(i64(host, 1), &word);
  Value *rest = imported(k, n);
  Value *steps = i64(k, 0);
  WHILE (k, gt(k, rest, 1), VAR(rest), VAR(steps)) {
    rest = shr(k, rest, 1);
    REPEAT (k, i, 3, VAR(steps)) {
      steps = add(k, steps, i);
    }
  }
  atomic(k, imported_pointer(k, word), "add", steps);
  finish_kernel(k, word);
  expect_call(1, 0);
  expect_call(1000, (int64_t)3 * 9 * THREADS);
}

#ifdef DEVICE_VALUE_IN_HOST_CODE
Host mistake(Kernel *k) {
  return add(k->host, thread_id(k), 1);
}
#endif

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, begin, end);
  tcase_add_test(tests, each_arm_starts_from_what_the_variables_held_before);
  tcase_add_test(tests, a_literal_condition_generates_one_arm_and_no_branch);
  tcase_add_test(tests, an_integer_takes_the_type_of_the_operand_beside_it);
  tcase_add_test(tests, operands_are_emitted_from_left_to_right);
  tcase_add_test(tests, a_host_value_becomes_one_parameter_and_is_cast_on_the_host);
  tcase_add_test(tests, loops_and_branches_carry_tuples);
  tcase_add_test(tests, a_loop_goes_on_from_where_whole_steps_stopped);
  tcase_add_test(tests, while_tests_first_and_repeat_counts);
}
