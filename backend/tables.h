// What the host code and the kernels of a module must agree on, since they are compiled apart.
#ifndef HEDDLE_BACKEND_TABLES_H
#define HEDDLE_BACKEND_TABLES_H

#include "backend/backend.h"
#include "backend/memos.h"

typedef struct {
  const char *symbol; // Unique in the module, and valid in PTX.
  uint32_t kernel;    // Its number, if it is a kernel.
  bool has_sites;     // Whether it can reach an assert or a check.
  bool can_fail;      // The same, apart from the heap's refusals, which the runtime deals with.
  uint64_t size;      // How many ops, operands and results it has. Its stack frame grows with that.
  uint64_t callee_size; // The greatest stack_size of what it calls, other than kernels.
} FunctionFacts;

static inline uint64_t stack_size(const FunctionFacts *facts) {
  return facts->size + facts->callee_size;
}

// The places where an entry, a launcher or a kernel can fail. A shared kernel cannot know the
// numbers that its sites have in the tables, so it numbers them from 0, and its caller passes the
// number of the first. The caller's list has a copy of the callee's for each call, with that call's
// places.
typedef struct {
  VECTOR(heddle_rt_site) sites;
  // The position of each check's site, and of each call's copies. The functions that are called
  // with no places have their checks in here too.
  Map positions;
  uint32_t first; // Of an entry's list, in the tables.
} SiteList;

// Whether the callee numbers its own sites.
static inline bool call_has_own_sites(const Op *call) {
  return call->places || call->callee->threads > 0;
}

struct Backend {
  Module *module;
  Target target;
  heddle_rt_tables tables;
  VECTOR(const Function *) kernels;
  ProgramPart part;
  Ops late_calls;
  Map facts;        // Of each function.
  Map site_lists;   // Of each function that has one.
  Map numbers;      // Of each late call, and of the name of each tuning op.
  Map destinations; // See destinations.h.
  Memos memos;
};

const FunctionFacts *backend_facts(const Backend *backend, const Function *function);
uint32_t backend_number(const Backend *backend, const Op *op);
const SiteList *backend_sites(const Backend *backend, const Function *function);
uint32_t site_position(const SiteList *list, const Op *op);

#endif
