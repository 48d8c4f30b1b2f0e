// Compiles one unit, or finds it on disk. The host code is one file there and each kernel another,
// so that processes which launch different kernels add to each other's work.
#include "api/jit/internal.h"

#include "ir/copy.h"
#include "ir/verify.h"
#include "passes/pipeline.h"

#include <string.h>

void task_run(Task *task, Trap *trap, pthread_mutex_t *lock, void (*body)(void *task)) {
  task->scratch = (Arena){.trap = trap};
  if (lock) {
    pthread_mutex_lock(lock);
  }
  Status status = trap_run(trap, body, task);
  if (lock) {
    pthread_mutex_unlock(lock);
  }
  arena_free(&task->scratch);
  if (status != STATUS_OK) {
    trap_raise_again(trap);
  }
}

void code_unit_init(CodeUnit *unit, const CodeCache *cache, const Function *function) {
  *unit = (CodeUnit){.cache = cache, .function = function, .lock = PTHREAD_MUTEX_INITIALIZER};
  module_init(&unit->lowered, NULL);
}

void code_unit_free(CodeUnit *unit, void (*unload)(void *loaded)) {
  if (unit->loaded && unload) {
    unload(unit->loaded);
  }
  host_code_free(unit->host);
  module_free(&unit->lowered);
  arena_free(&unit->arena);
}

typedef struct {
  Task base;
  CodeUnit *unit;
  void (*work)(CodeUnit *unit, Arena *scratch, void *data);
  void *data;
} UnitTask;

static void do_work(void *data) {
  UnitTask *task = data;
  task->work(task->unit, &task->base.scratch, task->data);
}

// A failed pass leaves the module half rewritten, so that goes. The error may name a file in it.
static void forget_lowered(CodeUnit *unit, Trap *trap) {
  const char *file = trap->location.file;
  if (file && (!unit->error_file || strcmp(unit->error_file, file) != 0)) {
    unit->error_file = arena_string(&unit->arena, file, strlen(file));
  }
  trap->location.file = file ? unit->error_file : NULL;
  module_free(&unit->lowered);
  unit->backend = NULL;
}

static void work_for_caller(void *data) {
  UnitTask *task = data;
  CodeUnit *unit = task->unit;
  Trap *trap = task->base.scratch.trap;
  unit->arena.trap = trap;
  unit->lowered.trap = trap;
  unit->lowered.arena.trap = trap;
  if (trap_run(trap, do_work, task) != STATUS_OK) {
    forget_lowered(unit, trap);
    // What the machine lacks, the generic code would lack too, and a later call may not.
    if (unit->specialization && trap->status != STATUS_ENVIRONMENT) {
      unit->fault = arena_format(&unit->arena, "%s", trap->message);
    }
    trap_raise_again(trap);
  }
}

static void work_on(CodeUnit *unit, Trap *trap, void (*work)(CodeUnit *, Arena *, void *),
                    void *data) {
  UnitTask task = {.unit = unit, .work = work, .data = data};
  task_run(&task.base, trap, &unit->lock, work_for_caller);
}

static void lower(CodeUnit *unit, Arena *scratch) {
  const CodeCache *cache = unit->cache;
  Module *module = &unit->lowered;
  module_free(module);
  module_copy(module, &cache->source, unit->function, scratch);
  for (size_t i = 0; i < module->functions.count; i++) {
    Function *function = module->functions.at[i];
    function->specialization = function->is_entry ? unit->specialization : NULL;
  }
  pipeline_lower(module, &cache->settings, scratch);
  unit->backend = backend_new(module, cache->target);
}

// The result points into the lowered module.
static Binary compile_host(CodeUnit *unit, Arena *scratch) {
  lower(unit, scratch);
  // A call can always turn to the generic code before it has started, but not always later.
  if (unit->specialization) {
    backend_check_kernels(unit->backend);
  }
  Binary binary = {.architecture = unit->cache->target.architecture,
                   .tables = *backend_tables(unit->backend),
                   .host = backend_host_object(unit->backend, scratch)};
  binary.ptx = ARENA_ARRAY(scratch, const char *, binary.tables.kernel_count);
  unit->compilations++;
  return binary;
}

// Host code on disk carries a digest of its lowered module, which a kernel must come from too.
static Digest origin_of(const CodeUnit *unit) {
  Digest origin = {0};
  if (unit->binary.attachment.count == sizeof origin) {
    memcpy(&origin, unit->binary.attachment.at, sizeof origin);
  }
  return origin;
}

static Bytes compile_and_store(CodeUnit *unit, Arena *scratch) {
  Disk disk = unit->cache->disk;
  Binary binary = compile_host(unit, scratch);
  Digest origin = disk.folder ? digest_module(unit->name, &unit->lowered, scratch) : unit->name;
  binary.attachment = (Bytes){&origin, sizeof origin};
  Bytes encoded = binary_encode(scratch, &binary);
  disk_write(disk, unit->name, encoded);
  return encoded;
}

static void prepare(CodeUnit *unit, Arena *scratch, void *data) {
  (void)data;
  if (unit->is_ready) {
    return;
  }
  Bytes encoded = disk_read(unit->cache->disk, scratch, unit->name);
  if (!encoded.at) {
    encoded = compile_and_store(unit, scratch);
  }
  unit->binary = binary_decode(&unit->arena, encoded);
  unit->host = link_with_runtime(scratch->trap, &unit->binary.host);
  unit->code = (Code){host_code_entry(unit->host, 0), &unit->binary.tables, &unit->loaded, unit};
  unit->is_ready = true;
}

const Code *code_unit_prepare(CodeUnit *unit, Trap *trap) {
  if (!unit->is_ready) {
    work_on(unit, trap, prepare, NULL);
  }
  return &unit->code;
}

static void lower_again(CodeUnit *unit, Arena *scratch) {
  Disk disk = unit->cache->disk;
  lower(unit, scratch);
  if (disk.folder &&
      !digest_equal(digest_module(unit->name, &unit->lowered, scratch), origin_of(unit))) {
    disk_remove(disk, unit->name);
    trap_raise(scratch->trap, STATUS_INTERNAL, NOWHERE,
               "the passes gave other code for '%s' than they gave before", unit->function->name);
  }
}

typedef struct {
  uint32_t kernel;
  const char *text;
} KernelRequest;

static const char *load_or_compile_kernel(CodeUnit *unit, Arena *scratch, uint32_t kernel) {
  Disk disk = unit->cache->disk;
  Digest name = digest_number(origin_of(unit), kernel);
  const char *text = disk_read(disk, &unit->arena, name).at;
  if (text) {
    return text;
  }
  if (!unit->backend) {
    lower_again(unit, scratch);
  }
  text = backend_device_code(unit->backend, &unit->arena, (int)kernel, OUTPUT_PTX);
  unit->compilations++;
  disk_write(disk, name, (Bytes){text, strlen(text)});
  return text;
}

static void fetch_kernel(CodeUnit *unit, Arena *scratch, void *data) {
  KernelRequest *request = data;
  INVARIANT(scratch->trap, request->kernel < unit->binary.tables.kernel_count);
  const char **text = &unit->binary.ptx[request->kernel];
  if (!*text) {
    *text = load_or_compile_kernel(unit, scratch, request->kernel);
  }
  request->text = *text;
}

const char *code_ptx(const Code *code, Trap *trap, uint32_t kernel) {
  KernelRequest request = {.kernel = kernel};
  work_on(code->unit, trap, fetch_kernel, &request);
  return request.text;
}
