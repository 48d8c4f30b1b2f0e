// What only host code has.
#ifndef HEDDLE_BACKEND_HOST_HOST_H
#define HEDDLE_BACKEND_HOST_HOST_H

#include "backend/emitter.h"

// One of HOST_OPS, or `tuning`.
LlvmValues generate_host_op(Emitter *emitter, const Op *op);
LlvmValues generate_launch(Emitter *emitter, const Op *op);
// A call of a launcher that is not lowered yet.
LlvmValues generate_late_call(Emitter *emitter, const Op *op);
void record_host_failure(Emitter *emitter, LlvmValue site, LlvmValues words);
// For each iteration of a `while`: counts it in an i32 variable, and now and then leaves the
// function if a kernel has failed.
void watch_for_failure(Emitter *emitter, LlvmValue iterations);

// The steps of a memo; see backend/memos.h.
LlvmValue find_memo_words(Emitter *emitter, const Memo *memo);
LlvmValue is_memo_stale(Emitter *emitter, const Memo *memo, LlvmValue words);
void fill_memo(Emitter *emitter, const Memo *memo, LlvmValue words);
LlvmValues read_memo(Emitter *emitter, const Memo *memo, LlvmValue words);

// Adds a heddle_rt_entry for the function.
void generate_entry(Emitter *emitter, const Function *function, const char *symbol);

#endif
