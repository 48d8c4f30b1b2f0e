// Compiles a module's host code to an object file.
#include "backend/host/host.h"

typedef struct {
  const Backend *backend;
  Arena *arena;
  HostObject object;
} HostObjectJob;

static void compile_host(LlvmUnit *unit, void *data) {
  HostObjectJob *job = data;
  Arena *arena = job->arena;
  const Module *module = job->backend->module;
  Emitter emitter = emitter_new(job->backend, unit);
  VECTOR(HostEntry) entries = {0};
  for (size_t i = 0; i < module->functions.count; i++) {
    const Function *function = module->functions.at[i];
    if (function->is_entry) {
      const char *name = arena_format(arena, "%s", function->name);
      const char *symbol =
          arena_format(arena, "entry_%s", backend_facts(job->backend, function)->symbol);
      generate_entry(&emitter, function, symbol);
      VECTOR_PUSH(arena, &entries, (HostEntry){name, symbol});
    }
  }
  unit_verify(unit);
  Bytes file = unit_emit_bytes(unit, arena);
  job->object = (HostObject){file, entries.at, entries.count};
}

HostObject backend_host_object(Backend *backend, Arena *arena) {
  HostObjectJob job = {.backend = backend, .arena = arena};
  unit_run(backend->module->trap, (LlvmTarget){0}, compile_host, &job);
  return job.object;
}

const char *backend_version(Arena *arena) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return arena_format(arena, "LLVM %u.%u.%u", major, minor, patch);
}
