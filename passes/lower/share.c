// Makes equal kernels one kernel. Each is simplified, loses the parameters that it does not use,
// and has its places made relative. If the module then has none with its digest, a copy is added.
#include "passes/lower/lower.h"

#include "ir/copy.h"
#include "ir/places.h"
#include "ir/walk.h"
#include "kernels/copy/copy.h"
#include "passes/common/simplify/simplify.h"

#include <ctype.h>
#include <string.h>

void simplify_lowered(LowerPass *pass, Function *function) {
  if (!function->is_simplified) {
    simplify_function(function, &pass->simplifier_scratch);
  }
  function->is_simplified = true;
}

KernelOrigin next_origin(LowerPass *pass) {
  pass->last.number++;
  return pass->last;
}

void reserve_names(LowerPass *pass, const Module *module) {
  for (size_t i = 0; i < module->functions.count; i++) {
    names_add(&pass->names, module->functions.at[i]->name);
  }
}

static const char *unique_name(LowerPass *pass, const char *plain) {
  const char *name = plain;
  for (size_t i = 2; !names_add(&pass->names, name); i++) {
    name = arena_format(pass->arena, "%s_%zu", plain, i);
  }
  return name;
}

// PTX allows only letters, digits and underscores, and a letter first.
const char *new_function_name(LowerPass *pass, KernelOrigin origin, const char *kind) {
  const char *prefix = isalpha((unsigned char)origin.entry[0]) ? "" : "entry";
  char *plain = arena_format(pass->arena, "%s%s_%s_%zu", prefix, origin.entry, kind, origin.number);
  for (char *letter = plain; *letter; letter++) {
    if ((unsigned char)*letter > 'z' || !isalnum((unsigned char)*letter)) {
      *letter = '_';
    }
  }
  return unique_name(pass, plain);
}

// What replaces a *written* kernel, which is one as its algorithm wrote it, in its launches.
typedef struct {
  Function *kernel;
  Values parameters; // Those of the written kernel that are used, in the order of their first use.
  const Places *places;
} SharedKernel;

typedef struct {
  LowerPass *pass;
  const KernelOrigin *origin; // Null if each kernel is an op of its own.
  Map shared;                 // By the kernel as it was written.
} KernelSharing;

// A written kernel's name is only its kind, such as "scan". A copy kernel serves no one op, so its
// name has no entry or number.
static const char *name_kernel(const KernelSharing *sharing, const Function *written) {
  LowerPass *pass = sharing->pass;
  if (strncmp(written->name, COPY_KERNEL_PREFIX, strlen(COPY_KERNEL_PREFIX)) == 0) {
    return unique_name(pass, arena_format(pass->arena, "heddle_%s", written->name));
  }
  return new_function_name(pass, sharing->origin ? *sharing->origin : next_origin(pass),
                           written->name);
}

Function *trim_kernel(LowerPass *pass, Function *written, Values *used) {
  Arena *scratch = &pass->workshop.arena;
  simplify_lowered(pass, written);
  Region code = *written->body;
  code.parameters = NO_VALUES;
  *used = region_free_values(scratch, &code);
  Ops ops = {0};
  FOR_EACH_OP (op, written->body) {
    VECTOR_PUSH(scratch, &ops, op);
  }
  Function *kernel = outline_ops(&pass->workshop, ops, *used, scratch);
  Region *body = kernel->body;
  *kernel = *written;
  kernel->body = body;
  kernel->module = &pass->workshop;
  return kernel;
}

static SharedKernel *share_kernel(KernelSharing *sharing, Function *written) {
  LowerPass *pass = sharing->pass;
  Arena *scratch = &pass->workshop.arena;
  SharedKernel *shared = ARENA_NEW(scratch, SharedKernel);
  Function *kernel = trim_kernel(pass, written, &shared->parameters);
  kernel->name = name_kernel(sharing, written);
  shared->places = make_places_relative(kernel, &written->module->arena, scratch);

  Digest digest = digest_function((Digest){0}, kernel, &pass->callee_digests, scratch);
  shared->kernel = dictionary_get(&pass->kernels, &digest, sizeof digest);
  if (shared->kernel) {
    Arena *arena = &pass->module->arena;
    VECTOR_PUSH(arena, &shared->kernel->aliases, arena_format(arena, "%s", kernel->name));
  } else {
    shared->kernel = add_lowered(pass, kernel);
    dictionary_put(&pass->kernels, &digest, sizeof digest, shared->kernel);
  }
  return shared;
}

static bool share_launch(Op *launch, void *state) {
  KernelSharing *sharing = state;
  if (!launch->callee || launch->callee->threads == 0) {
    return false;
  }
  const SharedKernel *shared = map_get(&sharing->shared, launch->callee);
  if (!shared) {
    shared = share_kernel(sharing, launch->callee);
    map_put(&sharing->shared, launch->callee, (void *)shared);
  }
  Module *module = launch->parent->function->module;
  Op written = *launch;
  launch->callee = shared->kernel;
  launch->places = shared->places;
  launch->operands = NO_VALUES;
  memset(launch->group_ends, 0, sizeof launch->group_ends);
  for (size_t i = 0; i < shared->parameters.count; i++) {
    op_add(module, launch, LABEL_NONE,
           values_slice(written.operands, shared->parameters.at[i]->position, 1));
  }
  op_add(module, launch, LABEL_BLOCKS, op_group(&written, LABEL_BLOCKS));
  op_add(module, launch, LABEL_SHARED, op_group(&written, LABEL_SHARED));
  return false;
}

void share_kernels(LowerPass *pass, Function *host_code, const KernelOrigin *origin) {
  KernelSharing sharing = {pass, origin, .shared.arena = &pass->workshop.arena};
  walk_region(host_code->body, share_launch, &sharing);
}

Function *add_lowered(LowerPass *pass, const Function *function) {
  Function *copy = function_copy(pass->module, function, &pass->callees, &pass->workshop.arena);
  // Errors about the function as a whole name its first use.
  copy->attributes.location = location_at_call(copy->attributes.location, pass->places);
  return copy;
}
