// Packs a kernel's registers into few slots, by liveness and a linear scan.
//
// PTX names thousands of registers, and each takes 256 bytes in a warp. Packed, a warp's registers
// stay in the host's first-level cache. Liveness also tells which may be read before they are
// written: those get the first slots, which a new warp marks as unwritten.
#include "ptx/module.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  const Code *code;
  FlowGraph graph;
  size_t words;      // In one set of registers.
  uint64_t *live_in; // A set for each block.
  uint64_t *live;    // The set being worked on.
} Liveness;

static void set_live(uint64_t *set, Operand operand) {
  if (operand > 0) {
    set[operand / 64] |= 1ULL << operand % 64;
  }
}

static void compute_live_out(Liveness *liveness, const BasicBlock *block) {
  memset(liveness->live, 0, liveness->words * sizeof(uint64_t));
  for (unsigned i = 0; i < 2; i++) {
    uint32_t next = block->successors[i];
    for (size_t word = 0; next != NO_BLOCK && word < liveness->words; word++) {
      liveness->live[word] |= liveness->live_in[next * liveness->words + word];
    }
  }
}

static void step_back(uint64_t *live, const Instruction *instruction) {
  // A guarded write keeps the old value in some lanes.
  for (unsigned i = 0; !instruction->guard && i < instruction->result_count; i++) {
    live[instruction->results[i] / 64] &= ~(1ULL << instruction->results[i] % 64);
  }
  for (unsigned i = 0; i < instruction->source_count; i++) {
    set_live(live, instruction->sources[i]);
  }
  set_live(live, instruction->guard);
}

static void solve_liveness(Liveness *liveness) {
  size_t bytes = liveness->words * sizeof(uint64_t);
  for (bool changed = true; changed;) {
    changed = false;
    for (uint32_t index = liveness->graph.count; index-- > 0;) {
      const BasicBlock *block = &liveness->graph.at[index];
      compute_live_out(liveness, block);
      for (uint32_t i = block->end; i-- > block->start;) {
        step_back(liveness->live, &liveness->code->at[i]);
      }
      uint64_t *live_in = &liveness->live_in[index * liveness->words];
      changed |= memcmp(live_in, liveness->live, bytes) != 0;
      memcpy(live_in, liveness->live, bytes);
    }
  }
}

// Instruction i is at position i + 1, and position 0 is the start of the kernel.
typedef struct {
  bool is_used;
  uint32_t first, last;
  uint32_t reads, writes; // By how many operands.
  uint32_t words;         // Of 32 bits, that it would take on a GPU.
  Operand slot;
  Operand next_starting, next_ending; // Other registers with the same `first` or `last`.
} Interval;

static void cover(Interval *intervals, Operand operand, uint32_t position) {
  if (operand <= 0) {
    return;
  }
  Interval *interval = &intervals[operand];
  if (!interval->is_used || position < interval->first) {
    interval->first = position;
  }
  interval->last = (uint32_t)larger(interval->last, position);
  interval->is_used = true;
}

static void cover_set(Interval *intervals, const uint64_t *set, size_t words, uint32_t position) {
  for (size_t word = 0; word < words; word++) {
    for (uint64_t bits = set[word]; bits != 0; bits &= bits - 1) {
      cover(intervals, (Operand)(word * 64) + __builtin_ctzll(bits), position);
    }
  }
}

// Predicates have registers of their own, and a kernel's parameters stay in constant memory.
static uint32_t result_words(const Instruction *instruction, unsigned index) {
  bool is_predicate =
      instruction->result_bits == 1 || (index > 0 && instruction->opcode == OP_SHFL);
  if (is_predicate || instruction->space == SPACE_PARAM || instruction->opcode == OP_CVTA) {
    return 0;
  }
  return instruction->result_bits > 32 && instruction->opcode != OP_SPECIAL ? 2 : 1;
}

static void cover_operands(Interval *intervals, const Instruction *instruction, uint32_t position) {
  cover(intervals, instruction->guard, position);
  intervals[instruction->guard].reads++;
  for (unsigned i = 0; i < instruction->source_count; i++) {
    Operand source = instruction->sources[i];
    cover(intervals, source, position);
    intervals[source > 0 ? source : 0].reads++;
  }
  for (unsigned i = 0; i < instruction->result_count; i++) {
    cover(intervals, instruction->results[i], position);
    intervals[instruction->results[i]].writes++;
    intervals[instruction->results[i]].words = result_words(instruction, i);
  }
}

static void find_intervals(const Code *code, Interval *intervals, uint32_t register_count) {
  Liveness liveness = {.code = code, .graph = flow_graph(code), .words = register_count / 64 + 1};
  liveness.live_in = allocate_zeroed(liveness.graph.count * liveness.words, sizeof(uint64_t));
  liveness.live = allocate_zeroed(liveness.words, sizeof(uint64_t));
  solve_liveness(&liveness);
  for (uint32_t i = 0; i < liveness.graph.count; i++) {
    const BasicBlock *block = &liveness.graph.at[i];
    cover_set(intervals, &liveness.live_in[i * liveness.words], liveness.words, block->start);
    compute_live_out(&liveness, block);
    cover_set(intervals, liveness.live, liveness.words, block->end);
  }
  for (uint32_t i = 0; i < code->count; i++) {
    cover_operands(intervals, &code->at[i], i + 1);
  }
  free(liveness.graph.at);
  free(liveness.live_in);
  free(liveness.live);
}

static void scan_intervals(Kernel *kernel, Interval *intervals, uint32_t register_count) {
  size_t positions = (size_t)kernel->code.count + 1;
  Operand *starting = allocate_zeroed(positions, sizeof *starting);
  Operand *ending = allocate_zeroed(positions, sizeof *ending);
  for (Operand index = 1; index <= (Operand)register_count; index++) {
    Interval *interval = &intervals[index];
    if (interval->is_used) {
      interval->next_starting = starting[interval->first];
      interval->next_ending = ending[interval->last];
      starting[interval->first] = index;
      ending[interval->last] = index;
      kernel->undefined_slots += interval->first == 0;
    }
  }
  VECTOR(Operand) unused = {0};
  uint32_t words = 0;
  kernel->slot_count = 1;
  for (size_t position = 0; position < positions; position++) {
    for (Operand index = starting[position]; index; index = intervals[index].next_starting) {
      intervals[index].slot =
          unused.count > 0 ? unused.at[--unused.count] : (Operand)kernel->slot_count++;
      words += intervals[index].words;
    }
    for (Operand index = ending[position]; index; index = intervals[index].next_ending) {
      APPEND(unused, intervals[index].slot);
      words -= intervals[index].words;
    }
    kernel->live_words = (uint32_t)larger(kernel->live_words, words);
  }
  free(unused.at);
  free(starting);
  free(ending);
}

static uint32_t flags_of_result(const Interval *result) {
  uint32_t flags = result->reads == 0 ? FLAG_UNUSED : 0;
  if (result->writes == 1) {
    flags |= FLAG_SOLE_WRITE | (result->reads == 1 ? FLAG_USED_ONCE : 0);
  }
  return flags;
}

static void rename_operands(Instruction *instruction, const Interval *intervals) {
  if (instruction->result_count > 0) {
    instruction->flags |= flags_of_result(&intervals[instruction->results[0]]);
  }
  instruction->guard = intervals[instruction->guard].slot;
  for (unsigned i = 0; i < instruction->result_count; i++) {
    instruction->results[i] = intervals[instruction->results[i]].slot;
  }
  bool in_place = instruction->result_count == 1;
  for (unsigned i = 0; i < instruction->source_count; i++) {
    if (instruction->sources[i] > 0) {
      instruction->sources[i] = intervals[instruction->sources[i]].slot;
      in_place &= instruction->sources[i] != instruction->results[0];
    }
  }
  instruction->flags |= in_place ? FLAG_IN_PLACE : 0;
}

void assign_slots(Kernel *kernel, uint32_t register_count) {
  Interval *intervals = allocate_zeroed((size_t)register_count + 1, sizeof *intervals);
  find_intervals(&kernel->code, intervals, register_count);
  scan_intervals(kernel, intervals, register_count);
  for (uint32_t i = 0; i < kernel->code.count; i++) {
    rename_operands(&kernel->code.at[i], intervals);
  }
  free(intervals);
}
