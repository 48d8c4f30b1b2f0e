// Compiles one unit, a piece at a time as its calls need them:
//
//   the entry    runs the passes. Segops that may never run are only outlined.
//   a launcher   is lowered from its outline, when the entry first calls it.
//   a kernel     goes through LLVM, when it is first launched.
//
// Each piece is first sought by its digest, in the cache's store and then on disk, where it is a
// file of its own. So variants, programs and processes all add to each other's work. A piece that
// is found nowhere is made from the IR of the one above it. If that one was found, and so has no
// IR, it is lowered again. Lowering must therefore depend on nothing that the digest leaves out.
#include "api/jit/internal.h"

#include "ir/copy.h"
#include "ir/places.h"
#include "passes/lower/outline.h"
#include "passes/pipeline.h"
#include "support/text.h"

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

void code_unit_init(CodeUnit *unit, CodeCache *cache, const Function *function) {
  *unit = (CodeUnit){.cache = cache, .function = function, .lock = PTHREAD_MUTEX_INITIALIZER};
  module_init(&unit->draft, NULL);
  module_init(&unit->outlined, NULL);
  module_init(&unit->entry.lowered, NULL);
}

static void forget_lowered(CodePart *part) {
  module_free(&part->lowered);
  part->backend = NULL;
}

static void forget_passes(CodeUnit *unit) {
  module_free(&unit->draft);
  module_free(&unit->outlined);
  unit->outlines = NULL;
  forget_lowered(&unit->entry);
}

void code_unit_free(CodeUnit *unit) {
  host_linker_free(unit->linker);
  forget_passes(unit);
  for (size_t i = 0; unit->launchers && i < unit->entry.links.launchers.count; i++) {
    forget_lowered(&unit->launchers[i]);
  }
  arena_free(&unit->arena);
}

// Work on one part of a unit, under the unit's lock.
typedef struct UnitTask {
  Task base;
  CodeUnit *unit;
  CodePart *part;
  const Places *places; // What the part's relative locations mean to this caller.
  uint32_t number;      // Of a kernel or a call.
  void (*work)(void *task);
} UnitTask;

static void use_trap(Module *module, Trap *trap) {
  module->trap = module->arena.trap = trap;
}

// An error leaves the IR half made, so that goes. The error may name a file in it.
static void recover(const UnitTask *task, Trap *trap) {
  CodeUnit *unit = task->unit;
  trap->location = location_at_call(trap->location, task->places);
  const char *file = trap->location.file;
  if (file && (!unit->error_file || strcmp(unit->error_file, file) != 0)) {
    unit->error_file = arena_string(&unit->arena, file, strlen(file));
  }
  trap->location.file = file ? unit->error_file : NULL;
  forget_passes(unit);
  forget_lowered(task->part);
  // A variant that cannot be compiled is given up, unless the environment is to blame: the generic
  // code would fail in the same way, and a later call may succeed.
  if (unit->specialization && trap->status != STATUS_ENVIRONMENT) {
    unit->fault = arena_format(&unit->arena, "%s", trap->message);
  }
}

static void work_with_callers_trap(void *data) {
  UnitTask *task = data;
  CodeUnit *unit = task->unit;
  Trap *trap = task->base.scratch.trap;
  unit->arena.trap = trap;
  use_trap(&unit->draft, trap);
  use_trap(&unit->outlined, trap);
  use_trap(&unit->entry.lowered, trap);
  use_trap(&task->part->lowered, trap);
  if (trap_run(trap, task->work, task) != STATUS_OK) {
    recover(task, trap);
    trap_raise_again(trap);
  }
}

static void work_on(UnitTask task, Trap *trap) {
  task_run(&task.base, trap, &task.unit->lock, work_with_callers_trap);
}

// Lowering.

static Digests name_kernels(const CodeUnit *unit, const Backend *backend, Arena *scratch) {
  Digest start = digest_number(unit->cache->toolchain, backend_expects_failures(backend));
  Map callees = {.arena = scratch};
  Digests names = {0};
  for (uint32_t i = 0; i < backend_tables(backend)->kernel_count; i++) {
    VECTOR_PUSH(scratch, &names,
                digest_function(start, backend_kernel(backend, i), &callees, scratch));
  }
  return names;
}

// Lists the launchers that the lowered entry calls late, and notes their outlines in the unit.
static void link_launchers(CodeUnit *unit, CodeLinks *links, Arena *scratch) {
  Ops calls = backend_late_calls(unit->entry.backend);
  Digest start = digest_number(unit->cache->toolchain, links->expects_failures);
  Map numbers = {.arena = scratch};
  unit->outlines = ARENA_ARRAY(&unit->outlined.arena, const Outline *, calls.count);
  for (size_t i = 0; i < calls.count; i++) {
    const Outline *outline = calls.at[i]->callee->outline;
    uint32_t *number = map_get(&numbers, outline);
    if (!number) {
      number = ARENA_NEW(scratch, uint32_t);
      *number = (uint32_t)links->launchers.count;
      map_put(&numbers, outline, number);
      unit->outlines[*number] = outline;
      Digest name = digest_bytes(start, (Bytes){&outline->digest, sizeof outline->digest});
      VECTOR_PUSH(scratch, &links->launchers, digest_string(name, outline->name));
    }
    VECTOR_PUSH(scratch, &links->calls, (LateCall){*number, *calls.at[i]->places});
  }
}

static bool has_outline_that_can_fail(const Module *module) {
  for (size_t i = 0; i < module->functions.count; i++) {
    const Outline *outline = module->functions.at[i]->outline;
    if (outline && outline->can_fail) {
      return true;
    }
  }
  return false;
}

// Most of the draft is what the passes have left behind, so only a copy of its code is kept.
static ProgramPart lower_entry(CodeUnit *unit, Arena *scratch) {
  Module *draft = &unit->draft;
  forget_passes(unit);
  module_copy(draft, &unit->cache->source, unit->function, scratch);
  module_find_function(draft, unit->function->name)->specialization = unit->specialization;
  draft->outlines = &unit->outlined;
  pipeline_lower(draft, &unit->cache->settings, scratch);
  module_copy(&unit->entry.lowered, draft, NULL, scratch);
  module_free(draft);
  return (ProgramPart){.expects_failures = has_outline_that_can_fail(&unit->entry.lowered)};
}

static void lower_again(CodeUnit *unit, CodePart *part, Arena *scratch);

static ProgramPart lower_launcher(CodeUnit *unit, CodePart *part, Arena *scratch) {
  if (!unit->outlines) {
    lower_again(unit, &unit->entry, scratch);
  }
  lower_outline(&part->lowered, unit->outlines[part - unit->launchers], &unit->cache->settings);
  return (ProgramPart){true, unit->entry.links.expects_failures};
}

// Gives the part its IR and its backend, and returns its links, encoded.
static Bytes lower(CodeUnit *unit, CodePart *part, Arena *scratch) {
  bool is_entry = part == &unit->entry;
  ProgramPart role = is_entry ? lower_entry(unit, scratch) : lower_launcher(unit, part, scratch);
  unit->lowerings++;
  part->backend = backend_new_for_part(&part->lowered, unit->cache->target, role);
  CodeLinks links = {backend_expects_failures(part->backend),
                     .kernels = name_kernels(unit, part->backend, scratch)};
  if (is_entry) {
    link_launchers(unit, &links, scratch);
  }
  return links_encode(scratch, &links);
}

static void forget_if_complete(CodePart *part) {
  if (part->missing_kernels == 0) {
    forget_lowered(part);
  }
}

// For a part whose host code exists. The new IR must be what that was compiled from.
static void lower_again(CodeUnit *unit, CodePart *part, Arena *scratch) {
  Bytes links = lower(unit, part, scratch);
  Bytes earlier = part->binary.attachment;
  if (links.count != earlier.count || memcmp(links.at, earlier.at, links.count) != 0) {
    disk_remove(unit->cache->disk, part->name);
    trap_raise(scratch->trap, STATUS_INTERNAL, NOWHERE,
               "the passes gave other code for '%s' than they gave before", unit->function->name);
  }
  forget_if_complete(part);
}

// Host code.

// A call has one failure record, which must have room for the sites of launchers to come.
static uint32_t most_site_values(const CodePart *part) {
  uint32_t most = backend_tables(part->backend)->most_site_values;
  Ops calls = backend_late_calls(part->backend);
  for (size_t i = 0; i < calls.count; i++) {
    uint32_t count = calls.at[i]->callee->outline->most_site_values;
    most = count > most ? count : most;
  }
  return most;
}

static Bytes compile_host(CodeUnit *unit, CodePart *part, Arena *scratch) {
  Binary binary = {unit->cache->target.architecture, .attachment = lower(unit, part, scratch)};
  // A variant's faults are best found now. Once a call has overwritten an argument, it can no
  // longer start again with the generic code.
  if (unit->specialization) {
    backend_check_kernels(part->backend);
  }
  binary.tables = *backend_tables(part->backend);
  binary.tables.most_site_values = most_site_values(part);
  binary.host = backend_host_object(part->backend, scratch);
  binary.ptx = ARENA_ARRAY(scratch, const char *, binary.tables.kernel_count);
  unit->compilations++;
  return binary_encode(scratch, &binary);
}

static Bytes read_or_compile_host(CodeUnit *unit, CodePart *part, Arena *scratch) {
  Bytes encoded = disk_read(unit->cache->disk, scratch, part->name);
  if (!encoded.at) {
    encoded = compile_host(unit, part, scratch);
    disk_write(unit->cache->disk, part->name, encoded);
  }
  return encoded;
}

static void link_binary(CodeUnit *unit, CodePart *part) {
  part->missing_kernels = part->binary.tables.kernel_count;
  part->kernels = ARENA_ARRAY(&unit->arena, KernelText, part->missing_kernels);
  if (!unit->linker) {
    unit->linker = linker_with_runtime(unit->arena.trap);
  }
  part->entries = host_linker_add(unit->linker, &unit->arena, &part->binary.host);
}

static void decode_part(CodeUnit *unit, CodePart *part, Bytes encoded) {
  part->binary = binary_decode(&unit->arena, encoded);
  part->links = links_decode(&unit->arena, part->binary.attachment);
  INVARIANT(unit->arena.trap, part->links.kernels.count == part->binary.tables.kernel_count);
}

static void prepare_entry(void *data) {
  UnitTask *task = data;
  CodeUnit *unit = task->unit;
  CodePart *entry = &unit->entry;
  if (unit->is_ready) {
    return;
  }
  unit->launchers = NULL;
  decode_part(unit, entry, read_or_compile_host(unit, entry, &task->base.scratch));
  unit->calls = ARENA_ARRAY(&unit->arena, JitCode, entry->links.calls.count);
  unit->launchers = ARENA_ARRAY(&unit->arena, CodePart, entry->links.launchers.count);
  for (size_t i = 0; i < entry->links.launchers.count; i++) {
    unit->launchers[i].name = entry->links.launchers.at[i];
    module_init(&unit->launchers[i].lowered, NULL);
  }
  link_binary(unit, entry);
  forget_if_complete(entry);
  code_init_entry(&unit->code, unit, 0);
  unit->is_ready = true;
}

const JitCode *code_unit_prepare(CodeUnit *unit, Trap *trap) {
  if (!unit->is_ready) {
    work_on((UnitTask){.unit = unit, .part = &unit->entry, .work = prepare_entry}, trap);
  }
  return &unit->code;
}

void code_unit_decode(CodeUnit *unit, Trap *trap, Bytes encoded) {
  CodePart *part = &unit->entry;
  unit->arena.trap = trap;
  part->binary = binary_decode(&unit->arena, encoded);
  link_binary(unit, part);
  for (uint32_t i = 0; i < part->binary.tables.kernel_count; i++) {
    part->kernels[i] = (KernelText){part->binary.tables.kernels[i].name, part->binary.ptx[i]};
    if (!part->kernels[i].ptx) {
      trap_raise(trap, STATUS_REJECTED, NOWHERE, "the compiled code lacks its kernel %s",
                 part->kernels[i].name);
    }
  }
}

static void prepare_launcher(CodeUnit *unit, CodePart *part, Arena *scratch) {
  Bytes encoded = store_find(unit->cache, part->name);
  if (!encoded.at) {
    encoded = read_or_compile_host(unit, part, scratch);
    store_add(unit->cache, scratch->trap, part->name, encoded);
  }
  decode_part(unit, part, encoded);
  INVARIANT(scratch->trap,
            part->binary.tables.most_site_values <= unit->entry.binary.tables.most_site_values);
  link_binary(unit, part);
  forget_if_complete(part);
}

// Each call of a launcher has tables of its own, whose sites are at its own places.
static void prepare_call(void *data) {
  UnitTask *task = data;
  CodeUnit *unit = task->unit;
  CodePart *part = task->part;
  JitCode *code = &unit->calls[task->number];
  if (code->part) {
    return;
  }
  if (!part->entries) {
    prepare_launcher(unit, part, &task->base.scratch);
  }
  heddle_rt_tables *tables = ARENA_NEW(&unit->arena, heddle_rt_tables);
  *tables = part->binary.tables;
  heddle_rt_site *sites = ARENA_ARRAY(&unit->arena, heddle_rt_site, tables->site_count);
  for (uint32_t i = 0; i < tables->site_count; i++) {
    sites[i] = site_at_call(tables->sites[i], task->places);
  }
  tables->sites = sites;
  RuntimeCode runtime = {
      part->entries[0], tables, .supplier = unit->code.runtime.supplier, .source = code,
      .must_be_awaited = part->links.expects_failures && !unit->entry.links.expects_failures};
  *code = (JitCode){runtime, unit, part, task->places};
}

static RuntimeCode supply_launcher(const void *entry, Trap *trap, uint32_t number) {
  CodeUnit *unit = ((const JitCode *)entry)->unit;
  INVARIANT(trap, number < unit->entry.links.calls.count);
  const LateCall *call = &unit->entry.links.calls.at[number];
  CodePart *launcher = &unit->launchers[call->launcher];
  work_on((UnitTask){{{0}}, unit, launcher, &call->places, number, prepare_call}, trap);
  return unit->calls[number].runtime;
}

// Kernels. In the store and on disk, one is its name and then its PTX, with a 0 between them.

static Bytes pack_kernel(Arena *arena, KernelText kernel) {
  Text text = {.arena = arena};
  text_append_bytes(&text, kernel.name, strlen(kernel.name) + 1);
  text_append(&text, kernel.ptx);
  return (Bytes){text.bytes, text.length};
}

static KernelText unpack_kernel(const char *packed) {
  return (KernelText){packed, packed + strlen(packed) + 1};
}

// A kernel on disk may come from another program, and profiles should not show that one's name.
static KernelText renamed(Arena *arena, KernelText kernel, const char *name) {
  Text ptx = {.arena = arena};
  const char *rest = kernel.ptx;
  for (const char *use; (use = strstr(rest, kernel.name)); rest = use + strlen(kernel.name)) {
    text_append_bytes(&ptx, rest, (size_t)(use - rest));
    text_append(&ptx, name);
  }
  text_append(&ptx, rest);
  return (KernelText){name, text_string(&ptx)};
}

static Bytes read_or_compile_kernel(CodeUnit *unit, CodePart *part, uint32_t number,
                                    Arena *scratch) {
  Disk disk = unit->cache->disk;
  Digest digest = part->links.kernels.at[number];
  const char *name = part->binary.tables.kernels[number].name;
  const char *found = disk_read(disk, scratch, digest).at;
  if (found) {
    return pack_kernel(scratch, renamed(scratch, unpack_kernel(found), name));
  }
  if (!part->backend) {
    lower_again(unit, part, scratch);
  }
  const char *ptx = backend_device_code(part->backend, scratch, (int)number, OUTPUT_PTX);
  unit->compilations++;
  Bytes packed = pack_kernel(scratch, (KernelText){name, ptx});
  disk_write(disk, digest, packed);
  return packed;
}

static void prepare_kernel(void *data) {
  UnitTask *task = data;
  CodeCache *cache = task->unit->cache;
  CodePart *part = task->part;
  Arena *scratch = &task->base.scratch;
  if (part->kernels[task->number].ptx) {
    return;
  }
  Digest digest = part->links.kernels.at[task->number];
  Bytes packed = store_find(cache, digest);
  if (!packed.at) {
    packed = read_or_compile_kernel(task->unit, part, task->number, scratch);
    packed = store_add(cache, scratch->trap, digest, packed);
  }
  part->kernels[task->number] = unpack_kernel(packed.at);
  part->missing_kernels--;
  forget_if_complete(part);
}

static KernelText supply_kernel(const void *source, Trap *trap, uint32_t number) {
  const JitCode *code = source;
  INVARIANT(trap, number < code->runtime.tables->kernel_count);
  work_on((UnitTask){{{0}}, code->unit, code->part, code->places, number, prepare_kernel}, trap);
  return code->part->kernels[number];
}

void code_init_entry(JitCode *code, CodeUnit *unit, size_t entry) {
  static const CodeSupplier SUPPLIER = {supply_kernel, supply_launcher};
  CodePart *part = &unit->entry;
  RuntimeCode runtime = {part->entries[entry],
                         &part->binary.tables,
                         &unit->loaded,
                         &SUPPLIER,
                         code,
                         .launcher_call_count = (uint32_t)part->links.calls.count};
  *code = (JitCode){runtime, unit, part, NULL};
}

void code_compile_all(const JitCode *code, Trap *trap) {
  for (uint32_t i = 0; i < code->runtime.tables->kernel_count; i++) {
    supply_kernel(code, trap, i);
  }
  for (uint32_t i = 0; i < code->runtime.launcher_call_count; i++) {
    code_compile_all(supply_launcher(code, trap, i).source, trap);
  }
}
