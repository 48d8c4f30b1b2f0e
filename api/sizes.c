// A size function is an entry's host code without all that touches the device or depends on it.
//
//   entry main(buffer, address, n, stride) {      entry sizes(buffer, address, n, stride) {
//     check(gt(n, 0); ...)                          check(gt(n, 0); ...)
//     m = mul(n, 2)                                 m = mul(n, 2)
//     out, p = allocate(m; type: i32)               yield m, -1
//     ...; count = read(q; type: i64)             }
//     yield out, p, m, kept, r, count
//   }
#include "api/sizes.h"

#include "ir/rewrite.h"
#include "ir/verify.h"
#include "ir/walk.h"

#include <stdio.h>

typedef struct {
  Map unknown;
  bool has_grown;
} Knowledge;

static bool is_unknown(const Knowledge *knowledge, const Value *value) {
  return value->type.scalar == SCALAR_PTR || set_has(&knowledge->unknown, value);
}

static bool any_unknown(const Knowledge *knowledge, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (is_unknown(knowledge, values.at[i])) {
      return true;
    }
  }
  return false;
}

static void forget(Knowledge *knowledge, const Value *value) {
  knowledge->has_grown |= set_add(&knowledge->unknown, value);
}

// Each of `to` is unknown if its partner is.
static void flow(Knowledge *knowledge, Values from, Values to) {
  for (size_t i = 0; i < to.count; i++) {
    if (is_unknown(knowledge, from.at[i])) {
      forget(knowledge, to.at[i]);
    }
  }
}

static bool launches(Op *op, void *state) {
  (void)state;
  return op->callee && op->callee->threads > 0;
}

// Whether the size function can run the op, or for control flow, decide which way it goes.
static bool can_run(const Knowledge *knowledge, const Op *op) {
  switch (op->code) {
  case OP_IF:
  case OP_FOR:
    return !any_unknown(knowledge, op_inputs(op));
  case OP_WHILE:
    return !any_unknown(knowledge, op->regions.at[0]->yields);
  case OP_CALL:
    return !launches((Op *)op, NULL) && !walk_region(op->callee->body, launches, NULL) &&
           !any_unknown(knowledge, op->operands);
  case OP_ASSERT:
  case OP_CHECK:
  case OP_TUNING:
  case OP_MULTIPROCESSORS:
  case OP_SHARED_LIMIT:
  case OP_RECIPROCAL:
    return !any_unknown(knowledge, op->operands);
  default:
    return opcode_is_scalar(op->code) && !any_unknown(knowledge, op->operands);
  }
}

// What a result is whichever way an `if` or a loop goes, or null if that matters.
static Value *invariant_result(const Op *op, size_t position) {
  if (op->code == OP_IF) {
    Value *first = op->regions.at[0]->yields.at[position];
    return first == op->regions.at[1]->yields.at[position] ? first : NULL;
  }
  return op_is_loop(op) && loop_keeps_value(op, position) ? loop_inits(op).at[position] : NULL;
}

static void trace_region(Knowledge *knowledge, const Region *region);

static void trace_control(Knowledge *knowledge, const Op *op) {
  for (size_t i = 0; i < op->regions.count; i++) {
    const Region *region = op->regions.at[i];
    if (op->code == OP_IF) {
      trace_region(knowledge, region);
      flow(knowledge, region->yields, op->results);
      continue;
    }
    flow(knowledge, loop_inits(op), loop_carried(region));
    flow(knowledge, loop_body(op)->yields, loop_carried(region));
    flow(knowledge, loop_carried(region), op->results);
    trace_region(knowledge, region);
  }
}

static void trace_region(Knowledge *knowledge, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (can_run(knowledge, op)) {
      trace_control(knowledge, op);
      continue;
    }
    for (size_t i = 0; i < op->results.count; i++) {
      const Value *invariant = invariant_result(op, i);
      if (!invariant || is_unknown(knowledge, invariant)) {
        forget(knowledge, op->results.at[i]);
      }
    }
  }
}

// Control flow that stays may still carry unknown values, so each needs a stand-in.
static bool drop_unless_runnable(Rewriter *rewriter, Op *op) {
  if (can_run(rewriter->state, op)) {
    return false;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    Value *invariant = invariant_result(op, i);
    Value *result = op->results.at[i];
    rewrite_bind(rewriter, result,
                 invariant ? rewritten(rewriter, invariant)
                           : module_literal(rewriter->builder->module, result->type.scalar, 0));
  }
  return true;
}

void name_size_function(char name[static SIZE_FUNCTION_NAME_BYTES], size_t entry) {
  snprintf(name, SIZE_FUNCTION_NAME_BYTES, "<sizes of entry %zu>", entry);
}

static void add_size_function(Module *module, Arena *scratch, const heddle_entry *entry,
                              size_t position) {
  const Region *body = module_find_function(module, entry->name)->body;
  Knowledge knowledge = {.unknown.arena = scratch, .has_grown = true};
  while (knowledge.has_grown) {
    knowledge.has_grown = false;
    trace_region(&knowledge, body);
  }

  char name[SIZE_FUNCTION_NAME_BYTES];
  name_size_function(name, position);
  Builder builder = {.module = module};
  Function *function = function_begin(&builder, name, LEVEL_KERNEL);
  function->is_entry = true;
  for (size_t i = 0; i < body->parameters.count; i++) {
    function_add_parameter(&builder, function, body->parameters.at[i]->type);
  }
  Rewriter rewriter = rewriter_new(&builder, scratch, drop_unless_runnable, &knowledge);
  Values words = inline_region(&rewriter, body, function->body->parameters);

  Values sizes = NO_VALUES;
  size_t word = 0;
  for (size_t i = 0; i < entry->result_count; i++) {
    word += entry->results[i].rank == 0 ? 1 : SIZE_WORDS;
    for (size_t axis = 0; axis < entry->results[i].rank; axis++, word++) {
      bool is_known = !is_unknown(&knowledge, body->yields.at[word]);
      VECTOR_PUSH(scratch, &sizes, is_known ? words.at[word] : literal_i64(&builder, -1));
      function_add_result(&builder, function, scalar_type(SCALAR_I64));
    }
  }
  region_end(&builder, sizes);
}

typedef struct {
  Module *module;
  Arena *scratch;
  const heddle_entry *entries;
  size_t count;
} SizeTask;

static void add_all(void *data) {
  const SizeTask *task = data;
  for (size_t i = 0; i < task->count; i++) {
    add_size_function(task->module, task->scratch, &task->entries[i], i);
  }
  verify_module(task->module, task->scratch, STATUS_INTERNAL);
}

void add_size_functions(Module *module, Arena *scratch, const heddle_entry *entries, size_t count) {
  size_t function_count = module->functions.count;
  if (trap_run(module->trap, add_all, &(SizeTask){module, scratch, entries, count}) != STATUS_OK) {
    module->functions.count = function_count;
    trap_raise_again(module->trap);
  }
}
