// Makes a kernel from an entry: inlines every call, lays out shared and local memory, and gathers
// the constants. With no calls left, a lane's whole control state is its program counter.
#include "ptx/module.h"

#include <stdio.h>
#include <stdlib.h>

enum {
  MAX_CALL_DEPTH = 64,
  MAX_INSTRUCTIONS = 1 << 22,
  // Under PTXSIM_CHECK, the distance that lets an overrun of one shared variable miss the next.
  // A multiple of 128 leaves every word in its bank.
  SHARED_GAP = 256,
};

typedef struct {
  Kernel *kernel;
  uint32_t register_count;
  uint64_t shared_end, static_shared_bytes, local_end;
  VECTOR(Constant) constants;
  Table constant_of_value;
  const char *problem;
} Linker;

static void place_variable(Linker *linker, Variable *variable) {
  if (variable->placed_by == linker->kernel) {
    return;
  }
  variable->placed_by = linker->kernel;
  if (variable->space == SPACE_SHARED && !variable->is_dynamic) {
    variable->address = round_up(linker->shared_end, variable->alignment);
    linker->static_shared_bytes =
        round_up(linker->static_shared_bytes, variable->alignment) + variable->size;
    linker->shared_end = variable->address + variable->size + (settings.check ? SHARED_GAP : 0);
    APPEND(linker->kernel->shared_variables, (Extent){variable->address, variable->size});
  } else if (variable->space == SPACE_LOCAL || variable->space == SPACE_CALL) {
    variable->address = round_up(linker->local_end, larger(variable->alignment, 8));
    linker->local_end = variable->address + variable->size;
  }
}

static Operand link_constant(Linker *linker, Constant constant) {
  if (constant.base) {
    place_variable(linker, constant.base);
  }
  if (constant.base && constant.base->is_dynamic) {
    // Its address is known only when all the static variables have theirs.
    APPEND(linker->constants, constant);
    return 1 - (Operand)linker->constants.count;
  }
  uint64_t value = constant.value + (constant.base ? constant.base->address : 0);
  if (value == 0) {
    return 0;
  }
  uint64_t *index = table_insert(&linker->constant_of_value, value);
  if (*index == 0) {
    *index = linker->constants.count;
    APPEND(linker->constants, (Constant){value, NULL});
  }
  return -(Operand)*index;
}

static void link_operands(Linker *linker, const Function *function, Instruction *instruction,
                          Operand register_base) {
  instruction->guard += instruction->guard ? register_base : 0;
  for (unsigned i = 0; i < instruction->result_count; i++) {
    instruction->results[i] += register_base;
  }
  for (unsigned i = 0; i < instruction->source_count; i++) {
    Operand source = instruction->sources[i];
    instruction->sources[i] = source > 0 ? source + register_base
                                         : link_constant(linker, function->constants.at[-source]);
  }
}

// `position` holds where each of the function's instructions went, and then where it ends.
static void link_branches(Code *code, const Function *function, const uint32_t *position) {
  for (uint32_t i = 0; i < function->code.count; i++) {
    Opcode opcode = function->code.at[i].opcode;
    if (opcode == OP_BRA) {
      code->at[position[i]].target = position[function->code.at[i].target];
    } else if (opcode == OP_RET) {
      code->at[position[i]].opcode = function->is_entry ? OP_EXIT : OP_BRA;
      code->at[position[i]].target = position[function->code.count];
    }
  }
}

static void inline_function(Linker *linker, const Function *function, unsigned depth) {
  Code *code = &linker->kernel->code;
  if (depth > MAX_CALL_DEPTH) {
    linker->problem = "is recursive, which is not simulated";
  } else if (code->count > MAX_INSTRUCTIONS || linker->register_count > INT32_MAX / 2) {
    linker->problem = "is too large once its calls are inlined";
  }
  if (linker->problem) {
    return;
  }
  Operand register_base = (Operand)linker->register_count;
  linker->register_count += function->register_count;
  uint32_t *position = allocate_zeroed((size_t)function->code.count + 1, sizeof *position);
  for (uint32_t i = 0; i < function->code.count; i++) {
    Instruction instruction = function->code.at[i];
    position[i] = code->count;
    if (instruction.opcode == OP_CALL) {
      inline_function(linker, function->module->callees.at[instruction.target], depth + 1);
    } else {
      link_operands(linker, function, &instruction, register_base);
      APPEND(*code, instruction);
    }
  }
  position[function->code.count] = code->count;
  link_branches(code, function, position);
  free(position);
}

static void finish_layout(Linker *linker) {
  Kernel *kernel = linker->kernel;
  // ptxas counts the padding before dynamic shared memory as static, in every kernel of the module.
  uint64_t alignment = larger(kernel->entry->module->dynamic_alignment, 1);
  linker->static_shared_bytes = round_up(linker->static_shared_bytes, alignment);
  if (linker->static_shared_bytes > DEFAULT_SHARED_BYTES) {
    linker->problem = "has more than 49152 bytes of static shared memory";
  } else if (linker->local_end > MAX_LOCAL_BYTES) {
    linker->problem = "has more than 524288 bytes of local memory";
  }
  kernel->static_shared_bytes = (uint32_t)linker->static_shared_bytes;
  kernel->dynamic_shared_start = (uint32_t)round_up(linker->shared_end, alignment);
  kernel->dynamic_shared_limit = DEFAULT_SHARED_BYTES - kernel->static_shared_bytes;
  kernel->local_bytes = (uint32_t)round_up(linker->local_end, 8);
}

static void broadcast_constants(Linker *linker) {
  Kernel *kernel = linker->kernel;
  kernel->constants = allocate_aligned(linker->constants.count * sizeof(Register));
  for (uint32_t i = 0; i < linker->constants.count; i++) {
    Constant constant = linker->constants.at[i];
    uint64_t value = constant.value + (constant.base ? kernel->dynamic_shared_start : 0);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
      kernel->constants[i].lane[lane] = value;
    }
  }
}

Kernel *kernel_link(Function *entry, LoadError *error) {
  // The kernel lives as long as the module, so that Variable.placed_by never sees an address twice.
  Kernel *kernel = arena_allocate(&entry->module->arena, sizeof *kernel);
  kernel->entry = entry;
  Linker linker = {.kernel = kernel, .shared_end = RESERVED_SHARED_BYTES};
  APPEND(linker.constants, (Constant){0});
  inline_function(&linker, entry, 0);
  finish_layout(&linker);
  if (linker.problem) {
    error->result = CUDA_ERROR_INVALID_PTX;
    snprintf(error->text, sizeof error->text, "kernel %s %s", entry->name, linker.problem);
    kernel_free(kernel);
    kernel = NULL;
  } else {
    broadcast_constants(&linker);
    order_blocks(&kernel->code);
    assign_slots(kernel, linker.register_count);
  }
  free(linker.constants.at);
  table_free(&linker.constant_of_value);
  return kernel;
}

void kernel_free(Kernel *kernel) {
  if (kernel) {
    free(kernel->code.at);
    free(kernel->constants);
    free(kernel->shared_variables.at);
  }
}
