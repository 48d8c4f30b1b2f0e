// What the host code and the kernels of a module must agree on, since they are compiled apart.
#ifndef HEDDLE_BACKEND_TABLES_H
#define HEDDLE_BACKEND_TABLES_H

#include "backend/backend.h"

typedef struct {
  const char *symbol; // Unique in the module, and valid in PTX.
  uint32_t kernel;    // Its number, if it is a kernel.
  bool can_fail;      // Whether it can reach an assert or a check.
  uint64_t size;      // How many ops, operands and results it has. Its stack frame grows with that.
  uint64_t callee_size; // The greatest stack_size of what it calls, other than kernels.
} FunctionFacts;

static inline uint64_t stack_size(const FunctionFacts *facts) {
  return facts->size + facts->callee_size;
}

struct Backend {
  Module *module;
  Target target;
  heddle_rt_tables tables;
  VECTOR(const Function *) kernels;
  bool has_failing_kernel;
  Map facts;        // Of each function.
  Map numbers;      // Of the site of each assert and check, and of the name of each tuning op.
  Map destinations; // See destinations.h.
};

const FunctionFacts *backend_facts(const Backend *backend, const Function *function);
uint32_t backend_number(const Backend *backend, const Op *op);

#endif
