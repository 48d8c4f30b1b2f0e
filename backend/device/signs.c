// LLVM's fneg and fabs change only the sign bit, so it makes them of a xor or an and on a float's
// bits too. But PTX's neg and abs turn a NaN into any NaN. Where the result's bits can be seen,
// this puts the integer instruction in their place, after the optimiser has run. Those that only
// feed arithmetic stay, since they cost nothing there.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

#include <string.h>

enum {
  MAX_SIGN_CHANGES = 4
};

static bool calls(LlvmValue value, const char *prefix) {
  size_t length = 0;
  const char *name =
      LLVMIsACallInst(value) ? LLVMGetValueName2(LLVMGetCalledValue(value), &length) : "";
  return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool changes_sign(LlvmValue instruction) {
  return LLVMGetInstructionOpcode(instruction) == LLVMFNeg || calls(instruction, "llvm.fabs.");
}

// Whether the instruction treats all NaNs alike.
static bool is_arithmetic(LlvmValue instruction) {
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMFAdd:
  case LLVMFSub:
  case LLVMFMul:
  case LLVMFDiv:
  case LLVMFCmp:
  case LLVMFPExt:
  case LLVMFPTrunc:
  case LLVMFPToSI:
  case LLVMFPToUI:
    return true;
  default:
    return calls(instruction, "llvm.") && !calls(instruction, "llvm.copysign.");
  }
}

// Whether any use of the float can see which NaN it is. It says yes if it cannot tell within
// `reach` further changes of sign.
static bool shows_bits(LlvmValue value, int reach) {
  for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
    LlvmValue user = LLVMGetUser(use);
    if (changes_sign(user) ? reach == 0 || shows_bits(user, reach - 1) : !is_arithmetic(user)) {
      return true;
    }
  }
  return false;
}

static void use_integer_instruction(LlvmCode *code, LlvmValue instruction) {
  LLVMPositionBuilderBefore(code->builder, instruction);
  LlvmValue bits = code_to_bits(code, LLVMGetOperand(instruction, 0));
  bits = ptx_change_sign(code, bits, LLVMGetInstructionOpcode(instruction) == LLVMFNeg);
  LLVMReplaceAllUsesWith(instruction, code_from_bits(code, bits, LLVMTypeOf(instruction)));
  LLVMInstructionEraseFromParent(instruction);
}

static void keep_bits_in_block(LlvmCode *code, LlvmBlock block) {
  for (LlvmValue instruction = LLVMGetFirstInstruction(block), next; instruction;
       instruction = next) {
    next = LLVMGetNextInstruction(instruction);
    if (changes_sign(instruction) && shows_bits(instruction, MAX_SIGN_CHANGES) &&
        LLVMGetTypeKind(LLVMTypeOf(instruction)) != LLVMVectorTypeKind) {
      use_integer_instruction(code, instruction);
    }
  }
}

void keep_bits_of_nans(LlvmCode *code) {
  for (LlvmValue function = LLVMGetFirstFunction(code->module); function;
       function = LLVMGetNextFunction(function)) {
    for (LlvmBlock block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
      keep_bits_in_block(code, block);
    }
  }
}
