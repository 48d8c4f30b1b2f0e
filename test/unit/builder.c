// The public builder. Its best test is the parser: whatever that makes of the manual's examples,
// which cover every op, must come out the same when it is replayed through calls.
#include "api/program.h"
#include "test/unit/harness/embedding.h"

#include "ir/walk.h"
#include "support/floats.h"

#include <stdio.h>
#include <stdlib.h>

#define REFS(...)                                                                                  \
  (heddle_ref[]){__VA_ARGS__}, sizeof((heddle_ref[]){__VA_ARGS__}) / sizeof(heddle_ref)

static heddle_builder *builder;

static heddle_ref i64(int64_t integer) {
  return heddle_build_integer(builder, HEDDLE_I64, integer);
}

static heddle_ref begin_main(void) {
  builder = heddle_builder_new(context);
  heddle_build_location(builder, "front.end", 1, 1);
  heddle_build_function(builder, "main", true);
  return heddle_build_parameter(builder, "xs", HEDDLE_I64, NULL, 1);
}

static const char *printed(heddle_program *built) {
  const char *text = NULL;
  SUCCEED(heddle_program_emit(built, HEDDLE_OUTPUT_IR, &text));
  return text;
}

START_TEST(a_built_program_runs_prints_and_names_its_own_source) {
  heddle_ref items = begin_main();
  heddle_ref operands[2];
  heddle_ref sums;
  heddle_build_begin(builder, "scan", &items, 1);
  heddle_build_label(builder, "init", REFS(i64(0)));
  heddle_build_region(builder, operands, 2);
  heddle_build_yield(builder, REFS(heddle_build_op(builder, "add", operands, 2)));
  heddle_build_end(builder, &sums, 1);
  ck_assert(heddle_ref_rank(builder, sums) == 1 && heddle_ref_scalar(builder, sums) == HEDDLE_I64);
  heddle_build_location(builder, "front.end", 7, 3);
  heddle_ref quotient =
      heddle_build_op(builder, "div", REFS(i64(6), heddle_ref_size(builder, sums, 0)));
  heddle_build_yield(builder, REFS(sums, quotient));
  SUCCEED(heddle_builder_finish(builder, &program));

  heddle_program *parsed = NULL;
  SUCCEED(parse(printed(program), &parsed));
  ck_assert_str_eq(printed(parsed), printed(program));
  ck_assert_ptr_nonnull(strstr(printed(program), "#[loc(\"front.end\", 7, 3)]"));
  heddle_program_free(parsed);

  heddle_value results[2] = {{0}};
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  SUCCEED(heddle_call(program, "main", ARGUMENTS(I64S(1, 2, 3)), results, 2));
  expect_result(&results[0], I64S(1, 3, 6));
  expect_result(&results[1], I64(2));
  heddle_value empty = {.scalar = HEDDLE_I64, .rank = 1, .sizes = &(int64_t){0}};
  EXPECT(heddle_call(program, "main", &empty, 1, results, 2), HEDDLE_FAILED, "by zero");
  heddle_location place = heddle_error_location(context);
  ck_assert(strcmp(place.file, "front.end") == 0 && place.line == 7 && place.column == 3);
}

START_TEST(a_loop_keeps_the_sizes_that_it_does_not_change) {
  heddle_ref items = begin_main();
  heddle_ref carried[3];
  heddle_ref results[2];
  heddle_build_begin(builder, "for", REFS(i64(2)));
  heddle_build_label(builder, "init", REFS(items, items));
  heddle_build_region(builder, carried, 3);
  heddle_build_yield(builder, REFS(carried[1], heddle_build_op(builder, "concat", carried + 1, 2)));
  heddle_build_end(builder, results, 2);
  heddle_build_yield(builder, results, 2);
  SUCCEED(heddle_builder_finish(builder, &program));
  const char *text = printed(program);
  ck_assert_msg(strstr(text, "(xs: [n0]i64) -> [n0]i64, [?]i64"), "%s", text);
  heddle_value values[2] = {{0}};
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  SUCCEED(heddle_call(program, "main", ARGUMENTS(I64S(4)), values, 2));
  expect_result(&values[0], I64S(4));
  expect_result(&values[1], I64S(4, 4, 4));
}

// Replaying a module

typedef struct {
  Arena arena;
  Map references;
} Replay;

static void remember(Replay *replay, const void *key, heddle_ref reference) {
  map_put(&replay->references, key, (void *)(uintptr_t)reference);
}

static heddle_ref reference_to(Replay *replay, const Value *value) {
  heddle_scalar scalar = (heddle_scalar)value->type.scalar;
  switch (value->kind) {
  case VALUE_LITERAL:
    return scalar_is((Scalar)scalar, CLASS_FLOAT)
               ? heddle_build_float(builder, scalar, float_to_double((Scalar)scalar, value->bits))
               : heddle_build_integer(builder, scalar, value_integer(value));
  case VALUE_STRING:
    return heddle_build_string(builder, value->name);
  case VALUE_TYPE:
    return heddle_build_type(builder, scalar);
  case VALUE_SIZE:
    return heddle_ref_size(builder, reference_to(replay, value->owner), value->position);
  default:
    return (uintptr_t)map_get(&replay->references, value);
  }
}

// With room for one more in front.
static heddle_ref *references_to(Replay *replay, Values values) {
  heddle_ref *references = ARENA_ARRAY(&replay->arena, heddle_ref, values.count + 1) + 1;
  for (size_t i = 0; i < values.count; i++) {
    references[i] = reference_to(replay, values.at[i]);
  }
  return references;
}

static void receive(Replay *replay, Values values,
                    void (*give)(heddle_builder *, heddle_ref *, size_t)) {
  heddle_ref *references = ARENA_ARRAY(&replay->arena, heddle_ref, values.count);
  give(builder, references, values.count);
  for (size_t i = 0; i < values.count; i++) {
    remember(replay, values.at[i], references[i]);
  }
}

static void replay_attributes(unsigned flags) {
#define X(name, spelling, bit)                                                                     \
  if (flags & FLAG_##name) {                                                                       \
    heddle_build_attribute(builder, spelling);                                                     \
  }
  FLAGS(X)
#undef X
}

static bool is_built[UINT8_MAX + 1];

static void replay_region(Replay *replay, const Region *region) {
  FOR_EACH_OP (op, region) {
    const OpInfo *info = opcode_info(op->code);
    size_t callees = op->callee != NULL;
    heddle_ref *inputs = references_to(replay, op_inputs(op));
    inputs[-1] = callees ? (uintptr_t)map_get(&replay->references, op->callee) : 0;
    replay_attributes(op->attributes.flags);
    heddle_build_begin(builder, info->name, inputs - callees, op_inputs(op).count + callees);
    for (size_t i = 0; !callees && i < MAX_LABELS && info->labels[i] != LABEL_NONE; i++) {
      Values operands = op_group(op, info->labels[i]);
      heddle_build_label(builder, label_name(info->labels[i]), references_to(replay, operands),
                         operands.count);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      receive(replay, op->regions.at[i]->parameters, heddle_build_region);
      replay_region(replay, op->regions.at[i]);
    }
    receive(replay, op->results, heddle_build_end);
    is_built[op->code] = true;
  }
  heddle_build_yield(builder, references_to(replay, region->yields), region->yields.count);
}

static void replay_function(Replay *replay, const Function *function);

static bool replay_callee(Op *op, void *replay) {
  if (op->callee) {
    replay_function(replay, op->callee);
  }
  return false;
}

static void replay_function(Replay *replay, const Function *function) {
  if (map_get(&replay->references, function)) {
    return;
  }
  walk_region(function->body, replay_callee, replay);
  replay_attributes(function->attributes.flags);
  remember(replay, function, heddle_build_function(builder, function->name, function->is_entry));
  Values parameters = function->body->parameters;
  for (size_t i = 0; i < parameters.count; i++) {
    const Value *parameter = parameters.at[i];
    heddle_ref sizes[MAX_RANK] = {0};
    for (size_t axis = 0; axis < value_rank(parameter); axis++) {
      const Value *size = value_size(parameter, axis);
      sizes[axis] = size->owner == parameter ? 0 : reference_to(replay, size);
    }
    remember(replay, parameter,
             heddle_build_parameter(builder, parameter->name, (heddle_scalar)parameter->type.scalar,
                                    sizes, value_rank(parameter)));
  }
  replay_region(replay, function->body);
}

static void expect_same_ops(const Region *first, const Region *second) {
  const Op *other = second->first;
  FOR_EACH_OP (op, first) {
    ck_assert(other && other->code == op->code && other->regions.count == op->regions.count);
    ck_assert_mem_eq(other->group_ends, op->group_ends, sizeof op->group_ends);
    ck_assert_uint_eq(other->attributes.flags, op->attributes.flags & ~(unsigned)FLAG_LOCATED);
    for (size_t i = 0; i < op->operands.count; i++) {
      const Value *operand = op->operands.at[i];
      ck_assert(other->operands.at[i]->type.scalar == operand->type.scalar);
      ck_assert(other->operands.at[i]->bits == operand->bits);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      expect_same_ops(op->regions.at[i], other->regions.at[i]);
    }
    other = other->next;
  }
  ck_assert_ptr_null(other);
}

static void replay_text(const char *text) {
  heddle_program *parsed = NULL;
  if (parse(text, &parsed) != HEDDLE_OK) {
    return; // Some examples are of errors.
  }
  const Module *module = &parsed->compilation->module;
  Replay replay = {.arena.trap = &context->trap};
  replay.references.arena = &replay.arena;
  builder = heddle_builder_new(context);
  for (size_t i = 0; i < module->functions.count; i++) {
    replay_function(&replay, module->functions.at[i]);
  }
  heddle_program *built = NULL;
  ck_assert_msg(heddle_builder_finish(builder, &built) == HEDDLE_OK, "%s in\n%s",
                heddle_error_message(context), text);
  for (size_t i = 0; i < module->functions.count; i++) {
    const Function *function = module->functions.at[i];
    expect_same_ops(function->body,
                    module_find_function(&built->compilation->module, function->name)->body);
  }
  heddle_program_free(parsed);
  SUCCEED(parse(printed(built), &parsed));
  heddle_program_free(parsed);
  heddle_program_free(built);
  arena_free(&replay.arena);
}

START_TEST(every_op_of_the_manual_can_be_built) {
  ck_assert_uint_le(opcode_count(), COUNT_OF(is_built));
  FILE *file = fopen(SOURCE_FOLDER "/docs/using/ir.md", "r");
  ck_assert_ptr_nonnull(file);
  char *manual = NULL;
  size_t capacity = 0;
  ck_assert_int_gt(getdelim(&manual, &capacity, '\0', file), 0);
  for (char *start = manual, *end; (start = strstr(start, "```hed\n")); start = end + 1) {
    start += strlen("```hed\n");
    end = strstr(start, "```");
    *end = '\0';
    replay_text(start);
  }
  free(manual);
  fclose(file);
  for (Opcode code = OP_SELECT; code < opcode_count(); code++) {
    const OpInfo *info = opcode_info(code);
    ck_assert_msg(is_built[code] || !(info->traits & IN_SOURCE) || opcode_is_scalar(code),
                  "no example builds %s", info->name);
  }
}

// Mistakes. Each is made inside `main`, and given its parameter.

static heddle_ref leak_from_map(heddle_ref items) {
  heddle_ref item;
  heddle_ref mapped;
  heddle_build_begin(builder, "map", &items, 1);
  heddle_build_region(builder, &item, 1);
  heddle_build_yield(builder, &item, 1);
  heddle_build_end(builder, &mapped, 1);
  return item;
}

static const char *make_mistake(int which, heddle_ref items) {
  heddle_ref out[2];
  switch (which) {
  case 0:
    heddle_build_op(builder, "neg", REFS(leak_from_map(items)));
    return "a value of type i64 is used outside the region that defines it";
  case 1:
    heddle_build_yield(builder, &items, 1);
    heddle_build_function(builder, "other", true);
    heddle_build_yield(builder, &items, 1);
    return "is used outside the region";
  case 2:
    heddle_build_op(builder, "add", REFS(i64(1), heddle_build_float(builder, HEDDLE_F32, 1)));
    return "f32";
  case 3:
    heddle_build_op(builder, "add", REFS(items, items));
    return "[?]i64";
  case 4:
    heddle_build_op(builder, "neg", REFS(0));
    return "a reference is 0";
  case 5:
    heddle_build_op(builder, "neg", REFS(items ^ UINT64_C(1) << 40));
    return "not from this builder";
  case 6:
    heddle_build_op(builder, "reduec", &items, 1);
    return "did you mean 'reduce'";
  case 7:
    heddle_build_op(builder, "segmap", &items, 1);
    return "unknown op 'segmap'";
  case 8:
    heddle_build_begin(builder, "scan", &items, 1);
    heddle_build_label(builder, "axis", REFS(i64(0)));
    return "scan has no label 'axis'";
  case 9:
    heddle_build_begin(builder, "map", &items, 1);
    heddle_build_region(builder, out, 2);
    ck_assert(out[0] == 0 && out[1] == 0);
    return "expected room for 1 parameter, found 2";
  case 10:
    heddle_build_begin(builder, "map", &items, 1);
    heddle_build_region(builder, out, 1);
    heddle_build_end(builder, out, 1);
    return "the region of map has not yielded";
  case 11:
    heddle_build_begin(builder, "iota", REFS(i64(1)));
    return "iota has been begun and not ended";
  case 12:
    heddle_build_end(builder, out, 1);
    return "no op has been begun";
  case 13:
    heddle_build_integer(builder, HEDDLE_U8, 256);
    return "256 does not fit in u8";
  case 14:
    heddle_build_op(builder, "neg", REFS(heddle_build_type(builder, HEDDLE_I8)));
    return "only after a label";
  case 15:
    heddle_build_op(builder, NULL, NULL, 0);
    return "the op's name is null";
  case 16:
    heddle_build_op(builder, "neg", NULL, 1);
    return "a list of 1 references is null";
  case 17:
    heddle_ref_size(builder, items, 1);
    return "has no axis 1";
  case 18:
    heddle_build_op(builder, "call", &items, 1);
    return "must be a function";
  case 19:
    heddle_build_function(builder, "inner", false);
    return "the function 'main' has not yielded";
  case 20:
    heddle_build_parameter(builder, "ys", HEDDLE_I8, &items, 1);
    return "a size is an i64, not [?]i64";
  case 21:
    heddle_build_attribute(builder, "comutative");
    return "did you mean 'commutative'";
  default:
    heddle_build_parameter(builder, NULL, (heddle_scalar)13, NULL, 0);
    return "unknown scalar type 13";
  }
}

START_TEST(the_first_mistake_sticks_with_its_place) {
  heddle_ref items = begin_main();
  heddle_build_location(builder, "front.end", 4, 2);
  const char *message = make_mistake(_i, items);
  heddle_build_yield(builder, &items, 1);
  heddle_build_location(builder, "front.end", 9, 9);
  ck_assert_uint_eq(heddle_build_op(builder, "nonsense", NULL, 0), 0);
  ck_assert_uint_eq(i64(1), 0);
  EXPECT(heddle_builder_finish(builder, &program), HEDDLE_REJECTED, message);
  ck_assert_ptr_null(program);
  ck_assert_str_eq(heddle_error_location(context).file, "front.end");
  ck_assert_uint_eq(heddle_error_location(context).line, 4);
}

// Calls in any order end in a program or an error, and never in a crash or a fault of heddle's.
START_TEST(random_calls_are_survived) {
  unsigned seed = 1;
  for (int round = 0; round < 20000; round++) {
    heddle_ref items = begin_main();
    heddle_ref pool[] = {items,
                         heddle_build_parameter(builder, NULL, HEDDLE_F32, NULL, 2),
                         heddle_build_parameter(builder, NULL, HEDDLE_BOOL, NULL, 0),
                         heddle_ref_size(builder, items, 0),
                         i64(0),
                         i64(-1),
                         heddle_build_type(builder, HEDDLE_F32),
                         heddle_build_string(builder, "text")};
    heddle_ref chosen[4];
    const OpInfo *info = opcode_info((Opcode)(OP_SELECT + rand_r(&seed) % (OP_SEGMAP - OP_SELECT)));
    for (int label = -1; label < MAX_LABELS && (label < 0 || info->labels[label]); label++) {
      for (size_t i = 0; i < COUNT_OF(chosen); i++) {
        chosen[i] = pool[rand_r(&seed) % (label < 0 ? 6 : COUNT_OF(pool))];
      }
      size_t count = (size_t)(rand_r(&seed) % 5 + 1) / 2;
      if (label < 0) {
        heddle_build_begin(builder, info->name, chosen, count);
      } else {
        heddle_build_label(builder, label_name(info->labels[label]), chosen, count);
      }
    }
    for (int regions = rand_r(&seed) % 4 - 1; regions > 0; regions--) {
      heddle_build_region(builder, chosen, (size_t)(rand_r(&seed) % 3));
      heddle_build_yield(builder, chosen, 1);
    }
    heddle_build_end(builder, chosen, 1);
    heddle_build_yield(builder, chosen, 1);
    heddle_status status = heddle_builder_finish(builder, &program);
    if (status != HEDDLE_REJECTED) {
      SUCCEED(status);
      SUCCEED(heddle_program_lower(program));
    }
    heddle_program_free(program);
  }
  program = NULL;
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_test(tests, a_built_program_runs_prints_and_names_its_own_source);
  tcase_add_test(tests, a_loop_keeps_the_sizes_that_it_does_not_change);
  tcase_add_test(tests, every_op_of_the_manual_can_be_built);
  tcase_add_loop_test(tests, the_first_mistake_sticks_with_its_place, 0, 23);
  tcase_add_test(tests, random_calls_are_survived);
}
