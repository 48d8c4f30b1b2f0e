// Functions, calls, branches and loops.
#include "backend/llvm/code.h"

#include <string.h>

enum {
  LIKELY_WEIGHT = 1 << 20
};

LlvmValue code_begin_function(LlvmCode *code, const char *name, LLVMTypeRef type,
                              LLVMLinkage linkage) {
  LlvmValue function = LLVMAddFunction(code->module, name, type);
  LLVMSetLinkage(function, linkage);
  code_add_attribute(code, function, "nounwind");
  code_resume(code, LLVMAppendBasicBlockInContext(code->context, function, ""));
  LlvmBlock body = code_new_block(code);
  code_jump(code, body);
  code_enter(code, body);
  return function;
}

static unsigned attribute_kind(const char *name) {
  return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

static LLVMAttributeRef attribute_named(const LlvmCode *code, const char *name) {
  return LLVMCreateEnumAttribute(code->context, attribute_kind(name), 0);
}

void code_add_attribute(const LlvmCode *code, LlvmValue function, const char *name) {
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute_named(code, name));
}

void code_remove_attribute(LlvmValue function, const char *name) {
  LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute_kind(name));
}

bool code_has_attribute(LlvmValue function, const char *name) {
  unsigned kind = attribute_kind(name);
  return LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, kind) != NULL;
}

static LlvmValue call_typed(LlvmCode *code, LLVMTypeRef type, LlvmValue callee,
                            LlvmValues arguments) {
  return LLVMBuildCall2(code->builder, type, callee, arguments.at, (unsigned)arguments.count, "");
}

LlvmValue code_call(LlvmCode *code, LlvmValue function, LlvmValues arguments) {
  return call_typed(code, LLVMGlobalGetValueType(function), function, arguments);
}

LlvmValue code_call_external(LlvmCode *code, const char *name, LLVMTypeRef result,
                             LlvmValues arguments) {
  LlvmValue function = LLVMGetNamedFunction(code->module, name);
  if (!function) {
    function = LLVMAddFunction(code->module, name, code_signature(code, result, arguments));
  }
  return code_call(code, function, arguments);
}

static LlvmValue call_intrinsic(LlvmCode *code, const char *name, LLVMTypeRef *types,
                                size_t type_count, LlvmValues arguments) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  if (id == 0) {
    trap_raise(code->arena->trap, STATUS_INTERNAL, NOWHERE, "LLVM has no intrinsic %s", name);
  }
  size_t count = LLVMIntrinsicIsOverloaded(id) ? type_count : 0;
  return code_call(code, LLVMGetIntrinsicDeclaration(code->module, id, types, count), arguments);
}

LlvmValue code_intrinsic(LlvmCode *code, const char *name, LlvmValues arguments) {
  LLVMTypeRef type = arguments.count > 0 ? LLVMTypeOf(arguments.at[0]) : NULL;
  return call_intrinsic(code, name, &type, 1, arguments);
}

LlvmValue code_intrinsic_of(LlvmCode *code, const char *name, LLVMTypeRef first, LLVMTypeRef second,
                            LlvmValues arguments) {
  return call_intrinsic(code, name, (LLVMTypeRef[]){first, second}, 2, arguments);
}

LlvmValue code_assembly(LlvmCode *code, LLVMTypeRef result, const char *text,
                        const char *constraints, LlvmValues arguments) {
  LLVMTypeRef type = code_signature(code, result, arguments);
  const char *all =
      arena_format(code->arena, "%s%s~{memory}", constraints, *constraints ? "," : "");
  LlvmValue assembly = LLVMGetInlineAsm(type, text, strlen(text), all, strlen(all), true, false,
                                        LLVMInlineAsmDialectATT, false);
  LlvmValue call = call_typed(code, type, assembly, arguments);
  LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, attribute_named(code, "convergent"));
  return call;
}

LlvmBlock code_current_block(const LlvmCode *code) {
  return LLVMGetInsertBlock(code->builder);
}

LlvmBlock code_new_block(LlvmCode *code) {
  LlvmValue function = LLVMGetBasicBlockParent(code_current_block(code));
  return LLVMAppendBasicBlockInContext(code->context, function, "");
}

void code_enter(LlvmCode *code, LlvmBlock block) {
  LLVMMoveBasicBlockAfter(block, code_current_block(code));
  code_resume(code, block);
}

void code_resume(LlvmCode *code, LlvmBlock block) {
  LLVMPositionBuilderAtEnd(code->builder, block);
}

void code_jump(LlvmCode *code, LlvmBlock target) {
  LLVMBuildBr(code->builder, target);
}

void code_return(LlvmCode *code, LlvmValue value) {
  if (value) {
    LLVMBuildRet(code->builder, value);
  } else {
    LLVMBuildRetVoid(code->builder);
  }
}

void code_jump_if(LlvmCode *code, LlvmValue condition, LlvmBlock target) {
  LlvmBlock next = code_new_block(code);
  LLVMBuildCondBr(code->builder, condition, target, next);
  code_enter(code, next);
}

void code_expect(LlvmCode *code, LlvmValue condition, LlvmBlock otherwise) {
  const char *name = "branch_weights";
  LLVMMetadataRef weights[] = {
      LLVMMDStringInContext2(code->context, name, strlen(name)),
      LLVMValueAsMetadata(code_i32(code, LIKELY_WEIGHT)),
      LLVMValueAsMetadata(code_i32(code, 1)),
  };
  LLVMMetadataRef node = LLVMMDNodeInContext2(code->context, weights, COUNT_OF(weights));
  LlvmBlock next = code_new_block(code);
  LlvmValue branch = LLVMBuildCondBr(code->builder, condition, next, otherwise);
  unsigned kind = LLVMGetMDKindIDInContext(code->context, "prof", (unsigned)strlen("prof"));
  LLVMSetMetadata(branch, kind, LLVMMetadataAsValue(code->context, node));
  code_enter(code, next);
}

Branch code_if(LlvmCode *code, LlvmValue condition) {
  LlvmBlock then = code_new_block(code);
  Branch branch = {.otherwise = code_new_block(code), .is_open = true};
  branch.end = branch.otherwise;
  LLVMBuildCondBr(code->builder, condition, then, branch.otherwise);
  code_enter(code, then);
  return branch;
}

void code_else(LlvmCode *code, Branch *branch) {
  branch->end = code_new_block(code);
  code_jump(code, branch->end);
  code_enter(code, branch->otherwise);
}

void code_end_if(LlvmCode *code, Branch *branch) {
  code_jump(code, branch->end);
  code_enter(code, branch->end);
  branch->is_open = false;
}

Loop code_loop(LlvmCode *code) {
  Loop loop = {.top = code_new_block(code), .is_open = true};
  loop.end = code_new_block(code);
  code_jump(code, loop.top);
  code_enter(code, loop.top);
  return loop;
}

void code_end_loop(LlvmCode *code, Loop *loop) {
  code_jump(code, loop->top);
  code_enter(code, loop->end);
  loop->is_open = false;
}

CountedLoop code_for(LlvmCode *code, LlvmValue count, bool may_unroll) {
  CountedLoop loop = {.count = count};
  if (!may_unroll || !LLVMIsAConstantInt(count)) {
    loop.variable = code_variable(code, integer_like(count, 0));
  }
  return loop;
}

// The test is made once before the loop and then at its bottom, so that the body is known to run,
// and what is invariant in it can be hoisted.
static bool next_of_rolled(LlvmCode *code, CountedLoop *loop) {
  if (loop->turn++ == 0) {
    LlvmBlock end = code_new_block(code);
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, loop->count, 0), end);
    loop->loop = (Loop){.top = code_new_block(code), .end = end};
    code_jump(code, loop->loop.top);
    code_enter(code, loop->loop.top);
    loop->counter = code_get(code, loop->variable);
    return true;
  }
  LlvmValue next = LLVMBuildNUWAdd(code->builder, loop->counter, integer_like(loop->count, 1), "");
  code_set(code, loop->variable, next);
  LlvmValue is_done = code_compare(code, LLVMIntEQ, next, loop->count);
  LLVMBuildCondBr(code->builder, is_done, loop->loop.end, loop->loop.top);
  code_enter(code, loop->loop.end);
  return false;
}

bool code_for_next(LlvmCode *code, CountedLoop *loop) {
  if (loop->variable) {
    return next_of_rolled(code, loop);
  }
  loop->counter = integer_like(loop->count, loop->turn);
  return (uint64_t)loop->turn++ < LLVMConstIntGetZExtValue(loop->count);
}
