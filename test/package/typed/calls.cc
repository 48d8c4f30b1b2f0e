#include "first.h"
#include "second-one.h"

#include <cassert>
#include <cstring>

static void strides_scalars_and_buffers(heddle_program *program) {
  const int16_t elements[] = {1, 2, 3, 4, 5, 6};
  const int64_t transposed[] = {1, 3};
  double buffer[3];
  first_f64_1d sums = {buffer, {3}, nullptr, 0, nullptr};
  int64_t count = 0;
  assert(first_statistics(program, {elements, {3, 2}, transposed, 0, nullptr}, 0.5, true, &sums,
                          &count) == HEDDLE_OK);
  assert(buffer[0] == -2.5 && buffer[2] == -4.5 && count == 6 && !sums.owner);
}

static void results_sizes_and_failures(heddle_context *context, heddle_program *program) {
  second_one_i64_1d evens = {};
  assert(second_one_evens(program, 100, &evens) == HEDDLE_FAILED && !evens.data);
  assert(strstr(heddle_error_message(context), "too many: 100"));
  assert(heddle_error_location(context).line == 10);
  assert(second_one_evens(program, 4, &evens) == HEDDLE_OK);
  assert(evens.sizes[0] == 4 && evens.data[3] == 6);
  second_one_i64_1d_release(&evens);

  const int64_t count = 7;
  heddle_value argument = {HEDDLE_I64, 0, nullptr, &count, nullptr, 0, nullptr};
  int64_t size = 0;
  assert(heddle_result_sizes(program, "evens", &argument, 1, &size, 1) == HEDDLE_OK && size == 7);
}

static heddle_status parse_tuning(heddle_program *program, const char *text) {
  return heddle_program_parse_tuning(program, "tuning.yaml", text, std::strlen(text));
}

static void sum_long_rows(heddle_program *program) {
  static const int16_t elements[2 * 200000] = {};
  first_i16_2d rows = {elements, {2, 200000}, nullptr, 0, nullptr};
  first_f64_1d sums = {};
  int64_t count = 0;
  assert(first_statistics(program, rows, 1.0, false, &sums, &count) == HEDDLE_OK);
  first_f64_1d_release(&sums);
}

static void tuning_files(heddle_context *context, heddle_program *program) {
  int64_t blocks = 0;
  sum_long_rows(program);
  assert(heddle_program_tuning_default(program, "reduce.blocks", &blocks) == HEDDLE_OK);
  assert(blocks == 7);
  assert(parse_tuning(program, "{version: 1, tuning: {block_size: 64, reduce.blocks: 1}}") ==
         HEDDLE_OK);
  assert(parse_tuning(program, "{version: 1, tuning: {block_size: 128}}") == HEDDLE_REJECTED);
  assert(std::strstr(heddle_error_message(context), "block_size is fixed when compiling"));
  assert(parse_tuning(program, "{version: 1, tuning: {reduce.block: 1}}") == HEDDLE_REJECTED);
  assert(std::strstr(heddle_error_message(context), "did you mean 'reduce.blocks'"));
}

void make_calls() {
  heddle_context *context = heddle_context_new();
  heddle_program *first = nullptr;
  heddle_program *second = nullptr;
  assert(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, nullptr) == HEDDLE_OK);
  assert(heddle_program_link(context, &first_library, &first) == HEDDLE_OK);
  assert(heddle_program_link(context, &second_one_library, &second) == HEDDLE_OK);
  strides_scalars_and_buffers(first);
  results_sizes_and_failures(context, second);
  tuning_files(context, first);
  heddle_program_free(first);
  heddle_program_free(second);
  heddle_context_free(context);
}
