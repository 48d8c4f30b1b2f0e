// Host code's side of include/heddle/abi.h: entries, and calls to the runtime. The ABI's device
// addresses are integers, but are passed just as pointers are, so here they stay pointers.
#include "backend/host/host.h"

enum {
  WORD_BYTES = 8,
  ITERATIONS_BETWEEN_WAITS = 1 << 16,
  // Of FunctionFacts. Frames take a few bytes for each unit, and far less than this bound.
  MAX_SIZE_ON_CALLERS_STACK = 1 << 14,
  MAX_STACK_BYTES_PER_SIZE = 64,
};

static LlvmValue word_at(LlvmCode *code, LlvmValue words, size_t position) {
  return code_offset(code, words, code_integer_type(code, 64), code_i64(code, (int64_t)position));
}

static void store_words(LlvmCode *code, LlvmValue words, LlvmValues scalars) {
  for (size_t i = 0; i < scalars.count; i++) {
    LlvmValue word = code_resize(code, code_to_bits(code, scalars.at[i]), 64, false);
    code_store(code, word_at(code, words, i), word);
  }
}

typedef struct {
  LlvmValue first;
  size_t count;
} SharedWords;

// Room for what one call of the runtime takes or gives. A function's calls share it, since host
// code is not optimised, and each slot would take stack of its own.
static LlvmValue words_for_call(Emitter *emitter, size_t count) {
  Frame *frame = emitter->frame;
  SharedWords *words = map_get(&frame->storage, frame->function);
  if (!words || words->count < count) {
    words = ARENA_NEW(emitter->code->arena, SharedWords);
    words->count = 2 * count;
    words->first = code_stack(emitter->code, words->count * WORD_BYTES, WORD_BYTES);
    map_put(&frame->storage, frame->function, words);
  }
  return words->first;
}

// The host is little-endian, so the address of a word is also that of the scalar in it.
static LlvmValue spill_words(Emitter *emitter, LlvmValues scalars) {
  LlvmValue words = words_for_call(emitter, scalars.count);
  store_words(emitter->code, words, scalars);
  return words;
}

static LlvmValues load_words(Emitter *emitter, LlvmValue words, Values types) {
  LlvmCode *code = emitter->code;
  LlvmValues scalars = llvm_values_new(code, types.count);
  for (size_t i = 0; i < types.count; i++) {
    LLVMTypeRef type = emitter_type(emitter, types.at[i]->type.scalar);
    scalars.at[i] = code_load(code, type, word_at(code, words, i));
  }
  return scalars;
}

static LlvmValue call_runtime(Emitter *emitter, const char *name, LLVMTypeRef result,
                              LlvmValues arguments) {
  LlvmValues all = llvm_values_concat(emitter->code, emitter->frame->context, arguments);
  return code_call_external(emitter->code, name, result, all);
}

static LlvmValue call_for_scalar(Emitter *emitter, const char *name, Scalar result,
                                 LlvmValues arguments) {
  return call_runtime(emitter, name, emitter_type(emitter, result), arguments);
}

static LlvmValues call_for_effect(Emitter *emitter, const char *name, LlvmValues arguments) {
  call_runtime(emitter, name, code_void_type(emitter->code), arguments);
  return NO_LLVM_VALUES;
}

// These two leave the function if the runtime reports a failure.

static LlvmValues call_for_status(Emitter *emitter, const char *name, LlvmValues arguments) {
  LlvmCode *code = emitter->code;
  LlvmValue status = call_for_scalar(emitter, name, SCALAR_I32, arguments);
  code_expect(code, code_compare_to(code, LLVMIntEQ, status, 0), emitter->frame->on_failure);
  return NO_LLVM_VALUES;
}

static LlvmValue call_for_pointer(Emitter *emitter, const char *name, LlvmValues arguments) {
  LlvmCode *code = emitter->code;
  LlvmValue pointer = call_for_scalar(emitter, name, SCALAR_PTR, arguments);
  LlvmValue is_valid = code_compare(code, LLVMIntNE, pointer, LLVMConstNull(LLVMTypeOf(pointer)));
  code_expect(code, is_valid, emitter->frame->on_failure);
  return pointer;
}

static LlvmValue bytes_of(const LlvmCode *code, const Value *value) {
  return code_i64(code, (int64_t)scalar_bytes(value->type.scalar));
}

static LlvmValues generate_allocate(Emitter *emitter, const Op *op, LlvmValues sizes) {
  LlvmCode *code = emitter->code;
  const uint32_t *result = map_get(&emitter->backend->destinations, op);
  if (result) {
    call_for_effect(emitter, "heddle_rt_aim", LLVM_VALUES(code_i32(code, *result)));
  }
  LlvmValue element_bytes = bytes_of(code, op_value(op, LABEL_TYPE));
  LlvmValue rank = code_i32(code, (int64_t)sizes.count);
  LlvmValue buffer = call_for_pointer(
      emitter, "heddle_rt_allocate", LLVM_VALUES(element_bytes, rank, spill_words(emitter, sizes)));
  LlvmValue address = code_load(code, LLVMTypeOf(buffer), buffer);
  return llvm_values_concat(code, LLVM_VALUES(buffer), LLVM_VALUES(address));
}

static LlvmValues generate_read(Emitter *emitter, const Op *op, LlvmValue from) {
  LlvmValue word = words_for_call(emitter, 1);
  LlvmValue bytes = bytes_of(emitter->code, op->results.at[0]);
  call_for_status(emitter, "heddle_rt_read", LLVM_VALUES(word, from, bytes));
  return load_words(emitter, word, op->results);
}

static LlvmValues generate_write(Emitter *emitter, const Op *op, LlvmValue to) {
  LlvmValue word = spill_words(emitter, emitter_operands(emitter, op, LABEL_VALUE));
  LlvmValue bytes = bytes_of(emitter->code, op_value(op, LABEL_VALUE));
  return call_for_status(emitter, "heddle_rt_upload", LLVM_VALUES(to, word, bytes));
}

static LlvmValues generate_descriptors(Emitter *emitter, LlvmValue count) {
  LlvmCode *code = emitter->code;
  LlvmValue epoch = code_variable(code, code_i32(code, 0));
  LlvmValue descriptors =
      call_for_pointer(emitter, "heddle_rt_descriptors", LLVM_VALUES(count, epoch));
  return llvm_values_concat(code, LLVM_VALUES(descriptors), LLVM_VALUES(code_get(code, epoch)));
}

static LlvmValues generate_reciprocal(Emitter *emitter, const Op *op, LlvmValue divisor) {
  LlvmCode *code = emitter->code;
  LlvmValue words = words_for_call(emitter, op->results.count);
  code_call_external(code, "heddle_rt_reciprocal", code_void_type(code),
                     LLVM_VALUES(divisor, words));
  return load_words(emitter, words, op->results);
}

static LlvmValue generate_is_unique(Emitter *emitter, LlvmValues buffer) {
  LlvmValue answer = call_for_scalar(emitter, "heddle_rt_is_unique", SCALAR_I32, buffer);
  return code_compare_to(emitter->code, LLVMIntNE, answer, 0);
}

static LlvmValue generate_tuning(Emitter *emitter, const Op *op, LlvmValue fallback) {
  LlvmValue name = code_i32(emitter->code, backend_number(emitter->backend, op));
  return call_for_scalar(emitter, "heddle_rt_tuning", SCALAR_I64, LLVM_VALUES(name, fallback));
}

LlvmValues generate_host_op(Emitter *emitter, const Op *op) {
  LlvmValues inputs = emitter_operands(emitter, op, LABEL_NONE);
  switch (op->code) {
  case OP_ALLOCATE:
    return generate_allocate(emitter, op, inputs);
  case OP_RETAIN:
    return call_for_effect(emitter, "heddle_rt_retain", inputs);
  case OP_RELEASE:
    return call_for_effect(emitter, "heddle_rt_release", inputs);
  case OP_IS_UNIQUE:
    return emitter_result(emitter, generate_is_unique(emitter, inputs));
  case OP_READ:
    return generate_read(emitter, op, inputs.at[0]);
  case OP_WRITE:
    return generate_write(emitter, op, inputs.at[0]);
  case OP_UPLOAD:
    return call_for_status(emitter, "heddle_rt_upload", inputs);
  case OP_AWAIT_ARGUMENTS:
    return call_for_status(emitter, "heddle_rt_await_arguments", inputs);
  case OP_POLL:
    return call_for_status(emitter, "heddle_rt_poll", inputs);
  case OP_COPY_BYTES:
    return call_for_status(emitter, "heddle_rt_copy", inputs);
  case OP_COUNTERS:
    return emitter_result(emitter, call_for_pointer(emitter, "heddle_rt_counters", inputs));
  case OP_DESCRIPTORS:
    return generate_descriptors(emitter, inputs.at[0]);
  case OP_HEAP:
    return emitter_result(emitter, call_for_pointer(emitter, "heddle_rt_heap", inputs));
  case OP_PRESERVE:
    return call_for_status(emitter, "heddle_rt_preserve", inputs);
  case OP_BEGIN_TRIAL:
    return call_for_status(emitter, "heddle_rt_begin_trial", inputs);
  case OP_OVERWRITE:
    return call_for_effect(emitter, "heddle_rt_overwrite", inputs);
  case OP_END_TRIAL:
    return call_for_status(emitter, "heddle_rt_end_trial", inputs);
  case OP_MULTIPROCESSORS:
    return emitter_result(
        emitter, call_for_scalar(emitter, "heddle_rt_multiprocessors", SCALAR_I64, inputs));
  case OP_SHARED_LIMIT:
    return emitter_result(emitter,
                          call_for_scalar(emitter, "heddle_rt_shared_limit", SCALAR_I64, inputs));
  case OP_RECIPROCAL:
    return generate_reciprocal(emitter, op, inputs.at[0]);
  case OP_TUNING:
    return emitter_result(emitter, generate_tuning(emitter, op, inputs.at[0]));
  default:
    trap_raise(emitter->code->arena->trap, STATUS_INTERNAL, op->attributes.location,
               "host code cannot run %s", op_name(op));
  }
}

// A memo's words are whether it is filled, its keys, and its results.

LlvmValue find_memo_words(Emitter *emitter, const Memo *memo) {
  LlvmValue count = code_i64(emitter->code, (int64_t)emitter->backend->memos.word_count);
  LlvmValue all = call_for_pointer(emitter, "heddle_rt_memos", LLVM_VALUES(count));
  return word_at(emitter->code, all, memo->word);
}

LlvmValue is_memo_stale(Emitter *emitter, const Memo *memo, LlvmValue words) {
  LlvmCode *code = emitter->code;
  LLVMTypeRef type = code_integer_type(code, 64);
  LlvmValue difference = code_immediate(code, LLVMXor, code_load(code, type, words), 1);
  for (size_t i = 0; i < memo->keys.count; i++) {
    LlvmValue key = code_to_bits(code, emitter_value(emitter, memo->keys.at[i]));
    key = code_resize(code, key, 64, false);
    LlvmValue known = code_load(code, type, word_at(code, words, 1 + i));
    difference = code_or(code, difference, code_xor(code, key, known));
  }
  return code_compare_to(code, LLVMIntNE, difference, 0);
}

void fill_memo(Emitter *emitter, const Memo *memo, LlvmValue words) {
  LlvmCode *code = emitter->code;
  LlvmValues contents =
      emitter_values(emitter, values_concat(code->arena, memo->keys, memo->results));
  store_words(code, words, llvm_values_concat(code, LLVM_VALUES(code_i64(code, 1)), contents));
}

LlvmValues read_memo(Emitter *emitter, const Memo *memo, LlvmValue words) {
  return load_words(emitter, word_at(emitter->code, words, 1 + memo->keys.count), memo->results);
}

LlvmValues generate_launch(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  INVARIANT(code->arena->trap, !code_is_device(code));
  LlvmValues arguments = emitter_operands(emitter, op, LABEL_NONE);
  if (backend_facts(emitter->backend, op->callee)->has_sites) {
    arguments = llvm_values_concat(code, arguments, LLVM_VALUES(generate_site(emitter, op)));
  }
  size_t count = HEDDLE_RT_HIDDEN_PARAMETERS + arguments.count;
  LlvmValue parameters = words_for_call(emitter, count + arguments.count);
  LlvmValue words = word_at(code, parameters, count);
  store_words(code, words, arguments);
  for (size_t i = 0; i < arguments.count; i++) {
    LlvmValue argument = word_at(code, words, i);
    code_store(code, word_at(code, parameters, HEDDLE_RT_HIDDEN_PARAMETERS + i), argument);
  }
  LlvmValue kernel = code_i32(code, backend_facts(emitter->backend, op->callee)->kernel);
  LlvmValue blocks = emitter_operand(emitter, op, LABEL_BLOCKS);
  LlvmValue shared =
      op_value(op, LABEL_SHARED) ? emitter_operand(emitter, op, LABEL_SHARED) : code_i64(code, 0);
  return call_for_status(emitter, "heddle_rt_launch",
                         LLVM_VALUES(kernel, blocks, shared, parameters));
}

LlvmValues generate_late_call(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues arguments = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValue words = words_for_call(emitter, HEDDLE_RT_HIDDEN_WORDS + arguments.count);
  store_words(code, word_at(code, words, HEDDLE_RT_HIDDEN_WORDS), arguments);
  LlvmValue number = code_i32(code, backend_number(emitter->backend, op));
  return call_for_status(emitter, "heddle_rt_call_launcher", LLVM_VALUES(number, words));
}

void record_host_failure(Emitter *emitter, LlvmValue site, LlvmValues words) {
  call_for_effect(emitter, "heddle_rt_fail", LLVM_VALUES(site, spill_words(emitter, words)));
}

// The host runs ahead of the device, perhaps into a loop that only a failed assert would have kept
// from running for ever. Reading no bytes just waits, which costs nothing once the device is idle.
void watch_for_failure(Emitter *emitter, LlvmValue iterations) {
  LlvmCode *code = emitter->code;
  LlvmValue count = code_immediate(code, LLVMAdd, code_get(code, iterations), 1);
  code_set(code, iterations, count);
  LlvmValue phase = code_immediate(code, LLVMAnd, count, ITERATIONS_BETWEEN_WAITS - 1);
  CODE_IF (code, code_compare_to(code, LLVMIntEQ, phase, 0)) {
    LlvmValue nowhere = LLVMConstNull(emitter_type(emitter, SCALAR_PTR));
    call_for_status(emitter, "heddle_rt_read", LLVM_VALUES(nowhere, nowhere, code_i64(code, 0)));
  }
}

static LlvmValue begin_entry(Emitter *emitter, const char *symbol) {
  LlvmCode *code = emitter->code;
  LLVMTypeRef pointer = emitter_type(emitter, SCALAR_PTR);
  LLVMTypeRef parameters[] = {pointer, pointer, pointer};
  LLVMTypeRef type =
      LLVMFunctionType(code_integer_type(code, 32), parameters, COUNT_OF(parameters), false);
  return code_begin_function(code, symbol, type, LLVMExternalLinkage);
}

static LlvmValue generate_plain_entry(Emitter *emitter, const Function *function,
                                      const char *symbol) {
  LlvmCode *code = emitter->code;
  LlvmValue entry = begin_entry(emitter, symbol);
  LlvmValue call = LLVMGetParam(entry, 0);
  LlvmValue words = LLVMGetParam(entry, 1);
  const SiteList *list = backend_sites(emitter->backend, function);
  SiteBase sites = {list, code_i32(code, list->first)};
  if (emitter->backend->part.is_launcher) {
    sites.first = code_load(code, code_integer_type(code, 32), words);
    words = word_at(code, words, HEDDLE_RT_HIDDEN_WORDS);
  }
  LlvmValues arguments = load_words(emitter, words, function->body->parameters);
  LlvmBlock failed = code_new_block(code);
  LlvmValues results =
      generate_body(emitter, function, LLVM_VALUES(call), sites, arguments, failed);
  store_words(code, LLVMGetParam(entry, 2), results);
  code_return(code, code_i32(code, 0));
  code_enter(code, failed);
  code_return(code, code_i32(code, 1));
  return entry;
}

void generate_entry(Emitter *emitter, const Function *function, const char *symbol) {
  LlvmCode *code = emitter->code;
  uint64_t size = stack_size(backend_facts(emitter->backend, function));
  if (size <= MAX_SIZE_ON_CALLERS_STACK) {
    generate_plain_entry(emitter, function, symbol);
    return;
  }
  LlvmValue body =
      generate_plain_entry(emitter, function, arena_format(code->arena, "%s.body", symbol));
  LLVMSetLinkage(body, LLVMInternalLinkage);
  LlvmValue entry = begin_entry(emitter, symbol);
  LlvmValues arguments =
      LLVM_VALUES(LLVMGetParam(entry, 0), LLVMGetParam(entry, 1), LLVMGetParam(entry, 2), body,
                  code_i64(code, (int64_t)(size * MAX_STACK_BYTES_PER_SIZE)));
  code_return(code, code_call_external(code, "heddle_rt_with_stack", code_integer_type(code, 32),
                                       arguments));
}
