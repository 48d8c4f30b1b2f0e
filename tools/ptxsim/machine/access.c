// Loads, stores and atomics: finds the region of each lane's address, checks it, and moves the
// data.
#include "check/check.h"
#include "timing/timing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *access_verb(const Instruction *instruction) {
  if (instruction->opcode == OP_ATOM) {
    return "atomic";
  }
  return instruction->opcode == OP_LD ? "load" : "store";
}

_Noreturn static void fault_bounds(const Access *access, Space space, unsigned lane,
                                   uint64_t address) {
  char where[160];
  const Region *near = space == SPACE_GLOBAL ? region_nearest(address) : NULL;
  if (near) {
    snprintf(where, sizeof where, "offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
             (int64_t)(address - near->start), near->size);
  } else if (space == SPACE_GLOBAL || !access->region) {
    snprintf(where, sizeof where, "address 0x%" PRIx64 ", which is not allocated", address);
  } else {
    snprintf(where, sizeof where, "offset %" PRId64 " of %s",
             (int64_t)(address - access->region->start), region_name(access->region));
  }
  fault(access->warp, access->instruction, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
        "out-of-bounds %s of %u bytes at %s", access_verb(access->instruction),
        access_bytes(access->instruction), where);
}

// Sets every lane's offset from `start`, and returns the lanes where that is aligned and in bounds.
VECTORISED static Lanes find_offsets(Access *access, const Register *addresses, uint64_t start) {
  uint64_t size = access_bytes(access->instruction);
  uint64_t reach = access->region->reach;
  uint64_t limit = reach >= size ? reach - size + 1 : 0;
  uint64_t valid = 0;
  INDEPENDENT_ITERATIONS
  for (uint64_t lane = 0; lane < WARP_SIZE; lane++) {
    uint64_t offset = addresses->lane[lane] - start;
    access->offsets.lane[lane] = offset;
    valid |= ((uint64_t)(offset < limit) & (uint64_t)((offset & (size - 1)) == 0)) << lane;
  }
  return (Lanes)valid;
}

static Region *region_of(Warp *warp, Space space, uint64_t address) {
  switch (space) {
  case SPACE_SHARED:
    return &warp->block->shared;
  case SPACE_LOCAL:
  case SPACE_CALL:
    return &warp->local;
  case SPACE_PARAM:
    return &warp->launch->parameters;
  default:
    return region_find(address);
  }
}

// Shared memory has room between its variables, so that an overrun of one can be told.
static void check_shared_variables(const Access *access) {
  const Kernel *kernel = access->warp->launch->kernel;
  uint64_t size = access_bytes(access->instruction);
  uint32_t index = 0;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint64_t address = access->region->start + access->offsets.lane[first_lane(rest)];
    if (address >= kernel->dynamic_shared_start || kernel->shared_variables.count == 0) {
      continue;
    }
    const Extent *variables = kernel->shared_variables.at;
    index = address < variables[index].start ? 0 : index;
    while (index + 1 < kernel->shared_variables.count && variables[index + 1].start <= address) {
      index++;
    }
    if (address < variables[index].start ||
        address + size > variables[index].start + variables[index].size) {
      fault(access->warp, access->instruction, first_lane(rest), CUDA_ERROR_ILLEGAL_ADDRESS,
            "out-of-bounds %s of %" PRIu64 " bytes at offset %" PRId64
            " of a shared variable of %" PRIu64 " bytes",
            access_verb(access->instruction), size, (int64_t)(address - variables[index].start),
            variables[index].size);
    }
  }
}

static void check_permission(const Access *access) {
  const Instruction *instruction = access->instruction;
  RegionKind kind = access->region->kind;
  bool is_read_only = kind == REGION_CONSTANT || kind == REGION_PARAMETERS;
  if ((instruction->opcode != OP_LD && is_read_only) ||
      (instruction->opcode == OP_ATOM && kind == REGION_LOCAL)) {
    fault(access->warp, instruction, first_lane(access->lanes), CUDA_ERROR_ILLEGAL_ADDRESS,
          "illegal %s in %s", access_verb(instruction), region_name(access->region));
  }
}

// Makes `access` the lanes that go to the same region as the first of `lanes`.
static void resolve(Access *access, const Register *addresses, Lanes lanes) {
  const Instruction *instruction = access->instruction;
  unsigned lane = first_lane(lanes);
  uint64_t address = addresses->lane[lane];
  Space space = instruction->space == SPACE_CONST ? SPACE_GLOBAL : instruction->space;
  uint64_t window = 0;
  if (space == SPACE_GENERIC) {
    space = space_of(address);
    window = window_of(space);
  }
  if ((address & (access_bytes(instruction) - 1)) != 0) {
    fault(access->warp, instruction, lane, CUDA_ERROR_MISALIGNED_ADDRESS,
          "misaligned %s of %u bytes at address 0x%" PRIx64, access_verb(instruction),
          access_bytes(instruction), address);
  }
  access->region = region_of(access->warp, space, address);
  if (access->region) {
    access->lanes = lanes & find_offsets(access, addresses, window + access->region->start);
  }
  if (!access->region || !has_lane(access->lanes, lane)) {
    fault_bounds(access, space, lane, address - window);
  }
  check_permission(access);
  if (settings.check && space == SPACE_SHARED) {
    check_shared_variables(access);
  }
}

// Each lane's local memory follows that of the lane before.
static void spread_frames(Access *access) {
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    access->offsets.lane[lane] += lane * access->region->size;
  }
}

// With a constant `size` these two become loops of single moves.
static inline void gather_sized(const Access *access, const uint8_t *bytes, Register *values,
                                size_t size) {
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint64_t value = 0;
    memcpy(&value, bytes + access->offsets.lane[first_lane(rest)], size);
    values->lane[first_lane(rest)] = value;
  }
}

static inline void scatter_sized(const Access *access, uint8_t *bytes, const Register *values,
                                 size_t size) {
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    unsigned lane = first_lane(rest);
    memcpy(bytes + access->offsets.lane[lane], &values->lane[lane], size);
  }
}

static void gather(const Access *access, const uint8_t *bytes, Register *values) {
  switch (access->instruction->element_bytes) {
  case 1:
    gather_sized(access, bytes, values, 1);
    break;
  case 2:
    gather_sized(access, bytes, values, 2);
    break;
  case 4:
    gather_sized(access, bytes, values, 4);
    break;
  default:
    gather_sized(access, bytes, values, 8);
  }
}

static void scatter(const Access *access, uint8_t *bytes, const Register *values) {
  switch (access->instruction->element_bytes) {
  case 1:
    scatter_sized(access, bytes, values, 1);
    break;
  case 2:
    scatter_sized(access, bytes, values, 2);
    break;
  case 4:
    scatter_sized(access, bytes, values, 4);
    break;
  default:
    scatter_sized(access, bytes, values, 8);
  }
}

static void load(const Access *access, Register *values, Register *taints) {
  size_t size = access->instruction->element_bytes;
  const Region *region = access->region;
  for (unsigned i = 0; i < access->instruction->elements; i++) {
    gather(access, region->bytes + i * size, &values[i]);
    if (!settings.check) {
      continue;
    }
    Register written;
    if (region->written) {
      gather(access, region->written + i * size, &written);
    }
    for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
      unsigned lane = first_lane(rest);
      taints[i].lane[lane] = region->written ? written.lane[lane] ^ low_bits(8 * size) : 0;
    }
  }
}

static void store_taint(const Access *access, unsigned element) {
  const Instruction *instruction = access->instruction;
  Register written;
  Lanes tainted = access->lanes & read_taint(access->warp, instruction->sources[1 + element],
                                             8U * instruction->element_bytes, &written);
  if (tainted) {
    note_unwritten_store(access, first_lane(tainted));
  }
  if (access->region->written) {
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
      written.lane[lane] = ~written.lane[lane];
    }
    size_t offset = (size_t)element * instruction->element_bytes;
    scatter(access, access->region->written + offset, &written);
  }
}

static void store(const Access *access) {
  const Instruction *instruction = access->instruction;
  Warp *warp = access->warp;
  for (unsigned i = 0; i < instruction->elements; i++) {
    const Register *values = operand_value(warp, instruction->sources[1 + i]);
    scatter(access, access->region->bytes + (size_t)i * instruction->element_bytes, values);
    if (settings.check) {
      store_taint(access, i);
    }
  }
  const Register *first = operand_value(warp, instruction->sources[1]);
  watch_write(access, access->lanes, first->lane[first_lane(access->lanes)]);
}

// Tells the watchdog what a load that may be waiting for another thread has seen.
static void note_poll(const Access *access, const Register *values) {
  Warp *warp = access->warp;
  uint64_t sum = 0;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    unsigned lane = first_lane(rest);
    sum += access->offsets.lane[lane];
    for (unsigned i = 0; i < access->instruction->result_count; i++) {
      sum += values[i].lane[lane] << 20 ^ values[i].lane[lane];
    }
  }
  warp->trace = mix(warp->trace, sum);
  warp->has_polled = true;
}

VECTORISED static void extend_sign(Register *values, Type type) {
  Extension extension = extension_of(type);
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    values->lane[lane] = extend(extension, values->lane[lane]);
  }
}

static void deliver(Warp *warp, const Instruction *instruction, Lanes lanes, Register *values,
                    Register *taints) {
  bool extends =
      is_signed(instruction->type) && instruction->result_bits > type_bits(instruction->type);
  for (unsigned i = 0; i < instruction->result_count; i++) {
    if (extends) {
      extend_sign(&values[i], instruction->type);
    }
    write_register(warp, instruction->results[i], &values[i], lanes);
    if (settings.check && extends) {
      extend_sign(&taints[i], instruction->type);
    }
    if (settings.check) {
      write_taint(warp, instruction->results[i], &taints[i], instruction->result_bits, lanes);
    }
  }
}

VECTORISED static void find_addresses(const Instruction *instruction, const Register *base,
                                      Register *addresses) {
  uint64_t mask = has_flag(instruction, FLAG_SHORT_ADDRESS) ? UINT32_MAX : UINT64_MAX;
  uint64_t offset = (uint64_t)instruction->offset;
  INDEPENDENT_ITERATIONS
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    addresses->lane[lane] = (base->lane[lane] + offset) & mask;
  }
}

// Integer atomics that give nothing back have the same effect in any order.
static bool depends_on_schedule(const Instruction *instruction) {
  if (instruction->opcode != OP_ATOM) {
    return instruction->opcode == OP_LD && instruction->scope != SCOPE_NONE;
  }
  return !has_flag(instruction, FLAG_NO_RESULT | FLAG_UNUSED) || is_float(instruction->type) ||
         instruction->mode > MODE_MAX;
}

static void observe(const Access *access) {
  Traffic traffic;
  count_access(access, &traffic);
  Launch *launch = access->warp->launch;
  if (launch->timing) {
    time_access(access, &traffic);
    launch->depends_on_schedule |= depends_on_schedule(access->instruction);
    if (access->instruction->opcode != OP_LD && access->region->kind < REGION_CONSTANT) {
      journal_write(&launch->journal, access);
    }
  }
}

static void perform(Access *access, Register *values, Register *taints) {
  const Instruction *instruction = access->instruction;
  RegionKind kind = access->region->kind;
  if (settings.stats_path || settings.profile_path || access->warp->clock) {
    observe(access);
  }
  if (kind == REGION_LOCAL) {
    spread_frames(access);
  } else if (settings.check && kind != REGION_PARAMETERS && kind != REGION_CONSTANT) {
    check_access(access);
  }
  if (instruction->opcode == OP_ST) {
    store(access);
    return;
  }
  if (instruction->opcode == OP_LD) {
    load(access, values, taints);
  } else {
    perform_atomic(access, values, taints);
  }
  if (instruction->scope != SCOPE_NONE && instruction->result_count > 0) {
    note_poll(access, values);
  }
}

static uint32_t source_bytes(const Warp *warp, const Instruction *load, unsigned lane) {
  return (uint32_t)operand_value(warp, load->sources[1])->lane[lane];
}

// A cp.async that takes no bytes from its source does not touch it.
static Lanes reading_lanes(const Warp *warp, const Instruction *load, Lanes lanes) {
  Lanes reading = 0;
  for (Lanes rest = lanes; rest; rest &= rest - 1) {
    reading |= (Lanes)(source_bytes(warp, load, first_lane(rest)) > 0) << first_lane(rest);
  }
  return reading;
}

static void clear_unread_bytes(const Warp *warp, const Instruction *load, Lanes lanes,
                               Register *values, Register *taints) {
  for (Lanes rest = lanes; rest; rest &= rest - 1) {
    unsigned lane = first_lane(rest);
    uint32_t bytes = source_bytes(warp, load, lane);
    for (unsigned i = bytes / load->element_bytes; i < load->elements; i++) {
      uint64_t kept = low_bits(8 * (bytes - smaller(bytes, (uint64_t)i * load->element_bytes)));
      values[i].lane[lane] &= kept;
      taints[i].lane[lane] &= kept;
    }
  }
}

void execute_access(Warp *warp, const Instruction *instruction, Lanes lanes) {
  Register addresses;
  // Static, so that the lanes that load nothing hold some value without being cleared each time.
  static Register values[MAX_RESULTS];
  static Register taints[MAX_RESULTS];
  if (settings.check) {
    require_written(warp, instruction, instruction->sources[0], lanes, "an address");
  }
  find_addresses(instruction, operand_value(warp, instruction->sources[0]), &addresses);
  Access access;
  access.warp = warp;
  access.instruction = instruction;
  bool is_async_load = has_flag(instruction, FLAG_ASYNC) && instruction->opcode == OP_LD;
  Lanes accessing = is_async_load ? reading_lanes(warp, instruction, lanes) : lanes;
  for (Lanes rest = accessing; rest; rest &= ~access.lanes) {
    resolve(&access, &addresses, rest);
    perform(&access, values, taints);
  }
  if (is_async_load) {
    clear_unread_bytes(warp, instruction, lanes, values, taints);
  }
  deliver(warp, instruction, lanes, values, taints);
}
