// Maps values to LLVM's, and hands each op to its generator.
#include "backend/emitter.h"

#include "backend/device/device.h"
#include "backend/host/host.h"
#include "backend/scalar/scalar.h"

Emitter emitter_new(const Backend *backend, LlvmUnit *unit) {
  return (Emitter){
      .backend = backend,
      .unit = unit,
      .code = &unit->code,
      .translations.arena = &unit->arena,
      .functions.map.arena = &unit->arena,
  };
}

LLVMTypeRef emitter_type(const Emitter *emitter, Scalar scalar) {
  unsigned bits = 8 * (unsigned)scalar_bytes(scalar);
  if (scalar == SCALAR_PTR) {
    return code_pointer_type(emitter->code, SPACE_GENERIC);
  }
  if (scalar == SCALAR_F32 || scalar == SCALAR_F64) {
    return code_real_type(emitter->code, bits);
  }
  return code_integer_type(emitter->code, scalar == SCALAR_BOOL ? 1 : bits);
}

LlvmValue emitter_value(Emitter *emitter, const Value *value) {
  if (value->kind == VALUE_LITERAL) {
    LlvmValue bits = code_i64(emitter->code, (int64_t)value->bits);
    return code_from_bits(emitter->code, bits, emitter_type(emitter, value->type.scalar));
  }
  LlvmValue translation = map_get(&emitter->translations, value);
  INVARIANT(emitter->code->arena->trap, translation);
  return translation;
}

LlvmValues emitter_values(Emitter *emitter, Values values) {
  LlvmValues translations = llvm_values_new(emitter->code, values.count);
  for (size_t i = 0; i < values.count; i++) {
    translations.at[i] = emitter_value(emitter, values.at[i]);
  }
  return translations;
}

LlvmValue emitter_operand(Emitter *emitter, const Op *op, Label label) {
  return emitter_value(emitter, op_value(op, label));
}

LlvmValues emitter_operands(Emitter *emitter, const Op *op, Label label) {
  return emitter_values(emitter, op_group(op, label));
}

LLVMTypeRef emitter_labelled_type(const Emitter *emitter, const Op *op) {
  return emitter_type(emitter, op_value(op, LABEL_TYPE)->type.scalar);
}

LlvmValues emitter_result(const Emitter *emitter, LlvmValue translation) {
  return llvm_values_concat(emitter->code, LLVM_VALUES(translation), NO_LLVM_VALUES);
}

static LlvmValues generate_op(Emitter *emitter, const Op *op) {
  if (opcode_is_scalar(op->code)) {
    return emitter_result(emitter, generate_scalar(emitter, op));
  }
  switch (op->code) {
  case OP_IF:
    return generate_if(emitter, op);
  case OP_FOR:
    return generate_for(emitter, op);
  case OP_WHILE:
    return generate_while(emitter, op);
  case OP_CALL:
    if (op->callee->outline) {
      return generate_late_call(emitter, op);
    }
    return op->callee->threads > 0 ? generate_launch(emitter, op) : generate_call(emitter, op);
  case OP_ASSERT:
  case OP_CHECK:
    return generate_check(emitter, op);
  case OP_ATTEMPT:
    return generate_attempt(emitter, op);
  case OP_OFFSET:
    return generate_offset(emitter, op);
  case OP_LOAD:
    return generate_load(emitter, op);
  case OP_STORE:
    return generate_store(emitter, op);
  case OP_LOCAL:
  case OP_SHARED:
  case OP_TABLE:
    return generate_storage(emitter, op);
  default:
    return code_is_device(emitter->code) ? generate_device_op(emitter, op)
                                         : generate_host_op(emitter, op);
  }
}

static void bind(Emitter *emitter, Values values, LlvmValues translations) {
  INVARIANT(emitter->code->arena->trap, values.count == translations.count);
  for (size_t i = 0; i < values.count; i++) {
    map_put(&emitter->translations, values.at[i], translations.at[i]);
  }
}

static void generate_remembered(Emitter *emitter, const Memo *memo) {
  LlvmValue words = find_memo_words(emitter, memo);
  CODE_IF (emitter->code, is_memo_stale(emitter, memo, words)) {
    for (const Op *op = memo->first; op != memo->last->next; op = op->next) {
      bind(emitter, op->results, generate_op(emitter, op));
    }
    fill_memo(emitter, memo, words);
  }
  bind(emitter, memo->results, read_memo(emitter, memo, words));
}

LlvmValues generate_region(Emitter *emitter, const Region *region, LlvmValues arguments) {
  bind(emitter, region->parameters, arguments);
  bool may_remember = !code_is_device(emitter->code);
  for (const Op *op = region->first; op; op = op->next) {
    const Memo *memo = may_remember ? map_get(&emitter->backend->memos.by_first_op, op) : NULL;
    if (memo) {
      generate_remembered(emitter, memo);
      op = memo->last;
    } else {
      bind(emitter, op->results, generate_op(emitter, op));
    }
  }
  return emitter_values(emitter, region->yields);
}

LlvmValues generate_body(Emitter *emitter, const Function *function, LlvmValues context,
                         SiteBase sites, LlvmValues arguments, LlvmBlock on_failure) {
  Frame frame = {function, context, sites, on_failure, {.arena = emitter->code->arena}};
  Frame *caller = emitter->frame;
  emitter->frame = &frame;
  LlvmValues results = generate_region(emitter, function->body, arguments);
  emitter->frame = caller;
  return results;
}
