// A running launch: its blocks, their warps, and the paths that the lanes of a warp are on.
#ifndef PTXSIM_MACHINE_H
#define PTXSIM_MACHINE_H

#include "machine/memory.h"
#include "machine/stats.h"
#include "ptx/module.h"

#include <setjmp.h>

typedef enum {
  PATH_READY,
  PATH_SPINNING,      // Stands back so that the warp's other lanes can run.
  PATH_AT_COLLECTIVE, // Waits for the other lanes of a .sync mask.
  PATH_AT_BARRIER,
} PathState;

// Lanes that execute together.
typedef struct {
  uint32_t pc;
  Lanes lanes;
  PathState state;
} Path;

// What the lanes that wait at a collective brought to it.
typedef struct {
  Register value, value_taint;
  uint32_t members[WARP_SIZE];
  uint32_t source_lane[WARP_SIZE];
  Lanes in_range;
} Exchange;

enum {
  RECENT_SECTORS = 128 // A warp's share of the L1, on a full multiprocessor.
};

// A ring of the sectors that a warp has fetched.
typedef struct {
  uint64_t count;
  uint64_t sectors[RECENT_SECTORS];
  uint32_t used[RECENT_SECTORS]; // A bit for each byte.
} RecentSectors;

typedef struct Warp {
  struct Launch *launch;
  struct Block *block;
  Register *registers;
  Path paths[WARP_SIZE]; // All but the running one.
  unsigned path_count;
  unsigned index;
  Lanes present, live;
  uint64_t issued;
  Region local;
  Exchange *exchange;
  // What the watchdog knows.
  bool has_polled, has_spinners;
  bool has_signalled; // Whether it has changed memory for others to see, since it last spun.
  uint64_t trace, previous_trace; // Hashes of the memory traffic of the last two iterations.
  unsigned polling_loops;
  uint64_t stale_loops, stale_since;
  // These are for PTXSIM_TIMING.
  struct WarpClock *clock;
  uint64_t first_local_line; // Where the caches take its local memory to be.
  // This is for PTXSIM_PROFILE.
  RecentSectors recent;
  // These are for PTXSIM_CHECK.
  Register *taints; // A bit for each unwritten bit, valid only in the lanes of `tainted`.
  Lanes *tainted;
  struct WarpOrder *order;
  uint32_t last_access[WARP_SIZE]; // The latest since a barrier, as a program counter.
} Warp;

typedef struct {
  uint32_t arrived, expected; // Threads. None expected means all that have not exited.
  uint32_t true_count, false_count;
  bool is_aligned, is_tainted;
  uint32_t pc;
  uint32_t knowledge; // What those that did not wait have passed on; see check/order.c.
  Lanes waiting[MAX_BLOCK_THREADS / WARP_SIZE];
  Lanes passed[MAX_BLOCK_THREADS / WARP_SIZE]; // Through bar.arrive.
} Barrier;

typedef struct Block {
  uint64_t serial; // Its index in the grid, with x varying fastest.
  Dimensions index;
  uint32_t live_threads;
  uint32_t barrier_time;
  uint32_t pace; // Under a hostile schedule, how often it gets to run.
  Region shared;
  Barrier barriers[BARRIER_COUNT];
  Warp *warps;
  Arena history; // The access history of its shared memory.
} Block;

typedef struct {
  Kernel *kernel;
  Dimensions grid, threads;
  uint32_t dynamic_shared_bytes;
  uint8_t *parameters;
} LaunchRequest;

typedef struct {
  uint64_t idle_rounds;
  uint64_t *seen; // A bit for each state of a looping lane; null unless it is watching.
  uint64_t novelties, epoch, false_starts;
} Watchdog;

typedef struct {
  VECTOR(Region *) regions;
  Arena pages;
} Journal;

typedef struct Launch {
  LaunchRequest request;
  const Kernel *kernel;
  uint64_t serial;
  uint32_t block_threads, warp_count;
  Region parameters;
  VECTOR(Block *) resident;
  VECTOR(Block *) spare;
  Arena storage; // Of those blocks.
  uint64_t blocks_started;
  uint64_t steps;   // Instructions executed, whatever their weight.
  uint64_t signals; // Volatile and relaxed stores, and atomics that changed memory.
  Counters counters;
  struct Tally *tallies; // For PTXSIM_PROFILE: one for each instruction.
  Watchdog watchdog;
  struct Order *order;
  Arena history; // The access history of global memory.
  VECTOR(Region *) regions_with_history;
  // These are for a run by the clock.
  struct Timing *timing;
  Journal journal;
  bool depends_on_schedule; // Whether another schedule might give other results or counts.
  Estimate estimate;
  CUresult result;
  char fault[1600];
  jmp_buf on_fault;
} Launch;

static inline const Register *operand_value(const Warp *warp, Operand operand) {
  return operand > 0 ? &warp->registers[operand] : &warp->launch->kernel->constants[-operand];
}

static inline uint32_t pc_of(const Warp *warp, const Instruction *instruction) {
  return (uint32_t)(instruction - warp->launch->kernel->code.at);
}

static inline const Instruction *instruction_at(const Warp *warp, uint32_t pc) {
  return &warp->launch->kernel->code.at[pc];
}

// launch.c
CUresult run_launch(const LaunchRequest *request);
// How many blocks a multiprocessor holds: by its threads and shared memory, and with timing also by
// its registers.
unsigned resident_blocks(Kernel *kernel, uint64_t threads, uint64_t dynamic_bytes);
uint64_t block_shared_bytes(const Kernel *kernel, uint64_t dynamic_bytes);
// Runs the warps of a block in turn. Returns whether it stopped because one of them spins.
bool run_block(Launch *launch, Block *block, uint64_t block_budget, uint64_t warp_budget);
void count_instructions(Launch *launch, const Block *block);

// block.c
Block *block_create(Launch *launch);
void block_start(Launch *launch, Block *block, uint64_t serial);
Dimensions coordinates(uint64_t serial, Dimensions extent);

// warp.c
// Runs a warp until it ends, waits, spins, or has executed `budget` instructions. Returns whether
// it stopped because it spins.
bool warp_run(Warp *warp, uint64_t budget);
void write_register(Warp *warp, Operand slot, const Register *value, Lanes lanes);
Lanes true_lanes(const Register *predicate);
// How many different values these lanes hold, in the bits of the mask.
unsigned count_distinct(const Register *values, uint64_t mask, Lanes lanes);

// path.c
void path_add(Warp *warp, Path path);
bool path_take(Warp *warp, Path *path);
uint32_t next_ready_pc(const Warp *warp);
void wake_spinners(Warp *warp);
bool warp_can_run(const Warp *warp);

// special.c
void execute_special(Warp *warp, const Instruction *instruction, Lanes lanes);

// access.c and atomic.c
// The part of a warp's memory access that falls in one region.
typedef struct {
  Warp *warp;
  const Instruction *instruction;
  Region *region;
  Lanes lanes;
  Register offsets;
} Access;

void execute_access(Warp *warp, const Instruction *instruction, Lanes lanes);
void perform_atomic(const Access *access, Register *results, Register *result_taints);
const char *access_verb(const Instruction *instruction);
// What an integer atom or redux makes of two values that have no junk above their width.
uint64_t integer_update(const Instruction *instruction, uint64_t old, uint64_t operand);

// traffic.c
// What an access does with one line of global or local memory.
typedef struct {
  uint64_t number; // Its address over the size of a line.
  uint16_t bytes;
  uint8_t sectors; // A bit for each.
  uint8_t passes;  // That the L2 makes for an atomic.
} LineUse;

typedef struct {
  unsigned passes;           // Over the banks of shared memory or the L1.
  unsigned serial_passes;    // The same, if lanes that want one word have to take turns.
  unsigned most_on_one_word; // Lanes.
  uint32_t busiest_word;     // The word that those want.
  unsigned line_count;
  LineUse lines[WARP_SIZE * MAX_RESULTS];
} Traffic;

static inline unsigned count_sectors(unsigned sectors) {
  return (sectors & 1) + (sectors >> 1 & 1) + (sectors >> 2 & 1) + (sectors >> 3 & 1);
}

static inline unsigned sector_bytes(unsigned sectors) {
  return count_sectors(sectors) * SECTOR_BYTES;
}

// The part of a line that lies between two addresses.
LineUse use_between(uint64_t number, uint64_t start, uint64_t end);
void count_access(const Access *access, Traffic *traffic);

// journal.c
// Called before a write to global memory.
void journal_write(Journal *journal, const Access *access);
void journal_close(Journal *journal, bool undoes);

// collective.c
// Returns true if the lanes may go on at once. Otherwise they have been left waiting.
bool execute_collective(Warp *warp, const Instruction *instruction, Lanes lanes);
void resolve_collectives(Warp *warp);

// barrier.c
void execute_barrier(Warp *warp, const Instruction *instruction, Lanes lanes);
void exit_lanes(Warp *warp, Lanes lanes);

// watchdog.c
// Called at a backward branch. Returns whether the path looks to be waiting for another thread.
bool is_spinning(Warp *warp, Path path);
// Called when lanes write memory, with one of the values that they write.
void watch_write(const Access *access, Lanes lanes, uint64_t sample);
// Faults if the warp has taken the process past PTXSIM_SPAN_LIMIT.
void watch_span(Warp *warp, Path path);

// The same for PTXSIM_INSTRUCTION_LIMIT.
void watch_instructions(Warp *warp, Path path);
void watch_round(Launch *launch, bool made_progress);
_Noreturn void fault_stuck(Block *block);

// fault.c
Place describe_place(const Launch *launch, uint32_t pc, uint64_t block, uint32_t thread);
_Noreturn void fault(const Warp *warp, const Instruction *instruction, unsigned lane,
                     CUresult result, const char *format, ...) PRINTF_LIKE(5);

#endif
