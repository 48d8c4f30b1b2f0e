// Branches, loops, calls and failures.
#include "backend/device/device.h"
#include "backend/emitter.h"
#include "backend/host/host.h"
#include "backend/unroll.h"

static LlvmValues zeros_like(Emitter *emitter, Values values) {
  LlvmValues zeros = llvm_values_new(emitter->code, values.count);
  for (size_t i = 0; i < values.count; i++) {
    zeros.at[i] = LLVMConstNull(emitter_type(emitter, values.at[i]->type.scalar));
  }
  return zeros;
}

LlvmValues generate_if(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues results = code_variables(code, zeros_like(emitter, op->results));
  Branch branch = code_if(code, emitter_operand(emitter, op, LABEL_NONE));
  code_set_all(code, results, generate_region(emitter, op->regions.at[0], NO_LLVM_VALUES));
  code_else(code, &branch);
  code_set_all(code, results, generate_region(emitter, op->regions.at[1], NO_LLVM_VALUES));
  code_end_if(code, &branch);
  return code_get_all(code, results);
}

LlvmValues generate_for(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValue count = emitter_operand(emitter, op, LABEL_NONE);
  if (scalar_is(op_inputs(op).at[0]->type.scalar, CLASS_SIGNED)) {
    LlvmValue is_negative = code_compare_to(code, LLVMIntSLT, count, 0);
    count = code_select(code, is_negative, integer_like(count, 0), count);
  }
  LlvmValues carried = code_variables(code, emitter_values(emitter, loop_inits(op)));
  CODE_FOR (code, loop, count, code_is_device(code) && loop_is_unrolled(op)) {
    LlvmValues arguments =
        llvm_values_concat(code, LLVM_VALUES(loop.counter), code_get_all(code, carried));
    code_set_all(code, carried, generate_region(emitter, loop_body(op), arguments));
  }
  return code_get_all(code, carried);
}

LlvmValues generate_while(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues carried = code_variables(code, emitter_values(emitter, loop_inits(op)));
  bool is_watched = !code_is_device(code) && backend_expects_failures(emitter->backend);
  LlvmValue iterations = is_watched ? code_variable(code, code_i32(code, 0)) : NULL;
  CODE_LOOP (code, loop) {
    if (is_watched) {
      watch_for_failure(emitter, iterations);
    }
    LlvmValues current = code_get_all(code, carried);
    LlvmValue goes_on = generate_region(emitter, op->regions.at[0], current).at[0];
    code_jump_if(code, code_not(code, goes_on), loop.end);
    code_set_all(code, carried, generate_region(emitter, loop_body(op), current));
  }
  return code_get_all(code, carried);
}

// On the host, any call to the runtime can fail too.
static bool can_fail(const Emitter *emitter, const Function *function) {
  return !code_is_device(emitter->code) || backend_facts(emitter->backend, function)->has_sites;
}

static LlvmValues callee_context(const Emitter *emitter, const Function *function) {
  return can_fail(emitter, function) ? emitter->frame->context : NO_LLVM_VALUES;
}

// A function returns its results and then whether it has succeeded.
static LlvmValue outcome(LlvmCode *code, LlvmValues results, bool has_succeeded) {
  return code_structure(
      code, llvm_values_concat(code, results, LLVM_VALUES(code_bool(code, has_succeeded))));
}

LlvmValue generate_site(Emitter *emitter, const Op *op) {
  SiteBase sites = emitter->frame->sites;
  return code_immediate(emitter->code, LLVMAdd, sites.first, site_position(sites.list, op));
}

// Its parameters are the context, the arguments and, if it has sites, the number of the first.
static LlvmValue define_function(Emitter *emitter, const Function *function, const SiteList *list,
                                 LlvmValues operands) {
  LlvmCode *code = emitter->code;
  LlvmValue failure = outcome(code, zeros_like(emitter, function->results), false);
  LLVMTypeRef type = code_signature(code, LLVMTypeOf(failure), operands);
  const char *symbol = backend_facts(emitter->backend, function)->symbol;
  LlvmValue definition = code_begin_function(code, symbol, type, LLVMInternalLinkage);
  code_add_attribute(code, definition, "noinline");

  LlvmValues parameters = llvm_values_new(code, operands.count);
  LLVMGetParams(definition, parameters.at);
  size_t hidden = callee_context(emitter, function).count;
  LlvmValues context = {parameters.at, hidden, 0};
  LlvmValues arguments = {parameters.at + hidden, function->body->parameters.count, 0};
  bool has_sites = backend_facts(emitter->backend, function)->has_sites;
  SiteBase sites = {list, has_sites ? parameters.at[parameters.count - 1] : NULL};
  LlvmBlock failed = code_new_block(code);
  LlvmValues results = generate_body(emitter, function, context, sites, arguments, failed);
  code_return(code, outcome(code, results, true));
  code_enter(code, failed);
  code_return(code, failure);
  return definition;
}

LlvmValues generate_call(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues arguments = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValues operands = llvm_values_concat(code, callee_context(emitter, op->callee), arguments);
  const SiteList *list = NULL;
  if (backend_facts(emitter->backend, op->callee)->has_sites) {
    bool has_own = call_has_own_sites(op);
    list = has_own ? backend_sites(emitter->backend, op->callee) : emitter->frame->sites.list;
    LlvmValue first = has_own ? generate_site(emitter, op) : emitter->frame->sites.first;
    operands = llvm_values_concat(code, operands, LLVM_VALUES(first));
  }
  // A function is emitted once for each list that numbers its sites.
  const void *key[] = {op->callee, list};
  LlvmValue definition = dictionary_get(&emitter->functions, (const void *)key, sizeof key);
  if (!definition) {
    LlvmBlock here = code_current_block(code);
    definition = define_function(emitter, op->callee, list, operands);
    dictionary_put(&emitter->functions, (const void *)key, sizeof key, definition);
    code_resume(code, here);
  }
  LlvmValue returned = code_call(code, definition, operands);
  LlvmValues results = llvm_values_new(code, op->results.count);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = code_field(code, returned, i);
  }
  if (can_fail(emitter, op->callee)) {
    code_expect(code, code_field(code, returned, results.count), emitter->frame->on_failure);
  }
  return results;
}

// The scalars of a message, as 64-bit words.
static LlvmValues message_words(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  Values parts = op_group(op, LABEL_MESSAGE);
  LlvmValues words = {0};
  for (size_t i = 0; i < parts.count; i++) {
    if (parts.at[i]->kind != VALUE_STRING) {
      LlvmValue bits = code_to_bits(code, emitter_value(emitter, parts.at[i]));
      VECTOR_PUSH(code->arena, &words, code_resize(code, bits, 64, false));
    }
  }
  return words;
}

LlvmValues generate_check(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmBlock failed = code_new_block(code);
  code_expect(code, emitter_operand(emitter, op, LABEL_NONE), failed);
  LlvmBlock passed = code_current_block(code);

  code_resume(code, failed);
  if (!code_is_device(code)) {
    record_host_failure(emitter, generate_site(emitter, op), message_words(emitter, op));
  } else if (!op_has_flag(op, FLAG_QUIET)) {
    record_device_failure(emitter, op, message_words(emitter, op));
  }
  code_jump(code, emitter->frame->on_failure);
  code_resume(code, passed);
  return NO_LLVM_VALUES;
}

LlvmBlock begin_catching_failures(Emitter *emitter) {
  LlvmBlock outer = emitter->frame->on_failure;
  emitter->frame->on_failure = code_new_block(emitter->code);
  return outer;
}

void end_catching_failures(Emitter *emitter, LlvmBlock outer) {
  code_jump(emitter->code, emitter->frame->on_failure);
  code_enter(emitter->code, emitter->frame->on_failure);
  emitter->frame->on_failure = outer;
}

LlvmValues generate_attempt(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues results = code_variables(code, emitter_operands(emitter, op, LABEL_NONE));
  LlvmBlock outer = begin_catching_failures(emitter);
  code_set_all(code, results, generate_region(emitter, op->regions.at[0], NO_LLVM_VALUES));
  end_catching_failures(emitter, outer);
  return code_get_all(code, results);
}
