// Translates kernel-level functions into LLVM's. What is declared here serves both host and device;
// the folders host/ and device/ add the ops that only one of them has.
#ifndef HEDDLE_BACKEND_EMITTER_H
#define HEDDLE_BACKEND_EMITTER_H

#include "backend/llvm/unit.h"
#include "backend/tables.h"

// How the function that is being emitted finds the numbers of its failure sites.
typedef struct {
  const SiteList *list;
  LlvmValue
      first; // The number of the list's first site, as an i32. Null if the function has no sites.
} SiteBase;

// The function that is being emitted.
typedef struct {
  const Function *function;
  // What its callees get before their arguments. On the host that is the runtime's call. On the
  // device it is the failure record and the launch's number, in functions that can fail.
  LlvmValues context;
  SiteBase sites;
  LlvmBlock on_failure; // Where to go once a failure has been recorded.
  // The memory of each op that has its own, which is the same however often the op is emitted.
  Map storage;
} Frame;

typedef struct {
  const Backend *backend;
  LlvmUnit *unit;
  LlvmCode *code;
  Frame *frame;
  Map translations;     // From a Value to its LlvmValue. Emitting a region again replaces its own.
  Dictionary functions; // Those that have been emitted.
} Emitter;

enum {
  // Of `local`, `shared` and `table` memory: that of the widest access.
  MEMORY_ALIGNMENT = 16
};

Emitter emitter_new(const Backend *backend, LlvmUnit *unit);

// f16 and bf16 are held as their bits, in an i16, since not every target can compute with them.
LLVMTypeRef emitter_type(const Emitter *emitter, Scalar scalar);
LlvmValue emitter_value(Emitter *emitter, const Value *value);
LlvmValues emitter_values(Emitter *emitter, Values values);
// An op's first operand after a label, which it must have, and all of them.
LlvmValue emitter_operand(Emitter *emitter, const Op *op, Label label);
LlvmValues emitter_operands(Emitter *emitter, const Op *op, Label label);
// The type that an op's `type` label names.
LLVMTypeRef emitter_labelled_type(const Emitter *emitter, const Op *op);
// A list of one value that outlives the C block.
LlvmValues emitter_result(const Emitter *emitter, LlvmValue translation);

// What a pointer is an offset from.
const Value *pointer_base(const Value *pointer);

// Emits a region's ops at the cursor, and returns its yields.
LlvmValues generate_region(Emitter *emitter, const Region *region, LlvmValues arguments);
// The same for a function's body, which jumps to `on_failure` if it fails.
LlvmValues generate_body(Emitter *emitter, const Function *function, LlvmValues context,
                         SiteBase sites, LlvmValues arguments, LlvmBlock on_failure);

// A failure between these two skips to the second, which takes what the first returned.
LlvmBlock begin_catching_failures(Emitter *emitter);
void end_catching_failures(Emitter *emitter, LlvmBlock outer);

// Each of the rest emits an op and returns its results.

// control.c
// The number of a check's site, or of the first site of a call that has its own.
LlvmValue generate_site(Emitter *emitter, const Op *op);
LlvmValues generate_if(Emitter *emitter, const Op *op);
LlvmValues generate_for(Emitter *emitter, const Op *op);
LlvmValues generate_while(Emitter *emitter, const Op *op);
LlvmValues generate_call(Emitter *emitter, const Op *op);
LlvmValues generate_check(Emitter *emitter, const Op *op);
LlvmValues generate_attempt(Emitter *emitter, const Op *op);

// access.c
LlvmValues generate_offset(Emitter *emitter, const Op *op);
LlvmValues generate_load(Emitter *emitter, const Op *op);
LlvmValues generate_store(Emitter *emitter, const Op *op);
// For `local`, `shared` and `table`.
LlvmValues generate_storage(Emitter *emitter, const Op *op);

#endif
