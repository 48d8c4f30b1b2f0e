// Maps values to LLVM's, and hands each op to its generator.
#include "backend/emitter.h"

#include "backend/device/device.h"
#include "backend/host/host.h"
#include "backend/scalar/scalar.h"

Emitter emitter_new(const Backend *backend, Unit *unit) {
  return (Emitter){
      .backend = backend,
      .unit = unit,
      .code = &unit->code,
      .terms.arena = &unit->arena,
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

Term emitter_term(Emitter *emitter, const Value *value) {
  if (value->kind == VALUE_LITERAL) {
    Term bits = code_i64(emitter->code, (int64_t)value->bits);
    return code_from_bits(emitter->code, bits, emitter_type(emitter, value->type.scalar));
  }
  Term term = map_get(&emitter->terms, value);
  INVARIANT(emitter->code->arena->trap, term);
  return term;
}

Terms emitter_terms(Emitter *emitter, Values values) {
  Terms terms = terms_new(emitter->code, values.count);
  for (size_t i = 0; i < values.count; i++) {
    terms.at[i] = emitter_term(emitter, values.at[i]);
  }
  return terms;
}

Term emitter_operand(Emitter *emitter, const Op *op, Label label) {
  return emitter_term(emitter, op_value(op, label));
}

Terms emitter_operands(Emitter *emitter, const Op *op, Label label) {
  return emitter_terms(emitter, op_group(op, label));
}

LLVMTypeRef emitter_labelled_type(const Emitter *emitter, const Op *op) {
  return emitter_type(emitter, op_value(op, LABEL_TYPE)->type.scalar);
}

Terms emitter_result(const Emitter *emitter, Term term) {
  return terms_concat(emitter->code, TERMS(term), NO_TERMS);
}

static Terms generate_op(Emitter *emitter, const Op *op) {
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

static void bind(Emitter *emitter, Values values, Terms terms) {
  INVARIANT(emitter->code->arena->trap, values.count == terms.count);
  for (size_t i = 0; i < values.count; i++) {
    map_put(&emitter->terms, values.at[i], terms.at[i]);
  }
}

Terms generate_region(Emitter *emitter, const Region *region, Terms arguments) {
  bind(emitter, region->parameters, arguments);
  FOR_EACH_OP (op, region) {
    bind(emitter, op->results, generate_op(emitter, op));
  }
  return emitter_terms(emitter, region->yields);
}

Terms generate_body(Emitter *emitter, const Function *function, Terms context, SiteBase sites,
                    Terms arguments, Block on_failure) {
  Frame frame = {function, context, sites, on_failure, {.arena = emitter->code->arena}};
  Frame *caller = emitter->frame;
  emitter->frame = &frame;
  Terms results = generate_region(emitter, function->body, arguments);
  emitter->frame = caller;
  return results;
}
