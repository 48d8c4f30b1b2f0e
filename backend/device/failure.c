// Device code's side of heddle_rt_failure. Only the thread that wins the swap of `launch` writes
// the rest, and only the host reads that, after the kernel has ended.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

// A recorder's parameters.
enum {
  RECORD,
  LAUNCH,
  FIRST_SITE,
  SITE_POSITION,
  FIRST_VALUE,
};

static void store_field(LlvmCode *code, LlvmValue record, size_t offset, LlvmValue value) {
  LlvmValue bytes = code_i64(code, (int64_t)offset);
  code_store(code, code_offset(code, record, code_integer_type(code, 8), bytes), value);
}

static LlvmValue define_recorder(LlvmCode *code, const char *name, LlvmValues arguments) {
  LLVMTypeRef type = code_signature(code, code_void_type(code), arguments);
  LlvmValue recorder = code_begin_function(code, name, type, LLVMInternalLinkage);
  code_add_attribute(code, recorder, "noinline");
  code_add_attribute(code, recorder, "cold");
  LlvmValue record = LLVMGetParam(recorder, RECORD);
  LlvmValue first =
      ptx_compare_and_swap(code, record, code_i32(code, 0), LLVMGetParam(recorder, LAUNCH));
  CODE_IF (code, code_compare_to(code, LLVMIntEQ, first, 0)) {
    LlvmValue site =
        code_add(code, LLVMGetParam(recorder, FIRST_SITE), LLVMGetParam(recorder, SITE_POSITION));
    store_field(code, record, offsetof(heddle_rt_failure, site), site);
    for (unsigned i = FIRST_VALUE; i < arguments.count; i++) {
      size_t offset = offsetof(heddle_rt_failure, values) + (i - FIRST_VALUE) * sizeof(uint64_t);
      store_field(code, record, offset, LLVMGetParam(recorder, i));
    }
  }
  code_return(code, NULL);
  return recorder;
}

// Sites with the same number of values share a function. That also adds up the site's number, which
// LLVM might otherwise move to where no thread has failed.
void record_device_failure(Emitter *emitter, const Op *check, LlvmValues words) {
  LlvmCode *code = emitter->code;
  SiteBase sites = emitter->frame->sites;
  LlvmValue position = code_i32(code, site_position(sites.list, check));
  LlvmValues arguments =
      llvm_values_concat(code, emitter->frame->context, LLVM_VALUES(sites.first, position));
  arguments = llvm_values_concat(code, arguments, words);
  const char *name = arena_format(code->arena, "record_failure_%zu", words.count);
  LlvmValue recorder = LLVMGetNamedFunction(code->module, name);
  if (!recorder) {
    LlvmBlock here = code_current_block(code);
    recorder = define_recorder(code, name, arguments);
    code_resume(code, here);
  }
  code_call(code, recorder, arguments);
}

// While this launch runs, the word can only change from 0 to its own number.
void leave_after_earlier_failure(LlvmCode *code, LlvmValue record, LlvmValue launch,
                                 LlvmBlock exit) {
  LlvmValue failed = ptx_load_relaxed(code, LLVMTypeOf(launch), record);
  LlvmValue is_clear = code_compare_to(code, LLVMIntEQ, failed, 0);
  LlvmValue is_own = code_compare(code, LLVMIntEQ, failed, launch);
  code_expect(code, code_or(code, is_clear, is_own), exit);
}
