// What the parts of the timing model share.
//
// The whole device is simulated, and the clock decides which warp runs next. So a warp that polls
// really waits for the one that it polls, and blocks that take tickets really share the work.
//
// No cycle is stepped through. A warp runs ahead of the clock for as long as it is not held up,
// and works out a time for each instruction. Whatever warps compete for is a Server.
#ifndef PTXSIM_TIMING_MODEL_H
#define PTXSIM_TIMING_MODEL_H

#include "timing/cache.h"
#include "timing/parameters.h"
#include "timing/timing.h"

static inline Cycles later(Cycles a, Cycles b) {
  return a > b ? a : b;
}

// Something that serves one request at a time, first come, first served.
typedef struct {
  Cycles free_at;
  Cycles busy; // In this launch.
} Server;

// Returns when the request's turn comes. A request joins the queue when it is made, whatever time
// its warp has run ahead to, so that no one has to wait for a request of the future.
static inline Cycles take_turn(Server *server, Cycles now, Cycles service) {
  Cycles turn = later(server->free_at, now);
  server->free_at = turn + service;
  server->busy += service;
  return turn;
}

// price.c and arrange.c

// The pipes of a scheduler. Arithmetic on f32 needs none, since it keeps up with the issue.
typedef enum __attribute__((packed)) {
  PIPE_NONE,
  PIPE_INTEGER,
  PIPE_MULTIPLY,
  PIPE_DOUBLE,
  PIPE_SPECIAL,
  PIPE_SHARED, // The multiprocessor has one, which also serves the L1 and shuffles.
} Pipe;

// What an instruction does to the order of those around it.
typedef enum __attribute__((packed)) {
  ROLE_ARITHMETIC,
  ROLE_FOLDED, // It becomes part of the instruction that uses its result.
  ROLE_ACCESS,
  ROLE_PREDICATE,     // A branch around a few instructions, which ptxas predicates instead.
  ROLE_BOUNDARY,      // No instruction moves past this, or the next two.
  ROLE_SUBROUTINE,    // What follows waits for its result.
  ROLE_UNROLLED_EXIT, // A loop's branch, which is there in only one of several trips.
} Role;

// What an instruction costs as machine code.
typedef struct Price {
  float slots;    // Cycles of its scheduler's issue: the number of machine instructions.
  float interval; // Cycles of its pipe.
  float latency;
  Pipe pipe;
  Role role;
  bool is_predicated;
  bool is_waiting;      // In a loop that does nothing but wait for other threads.
  bool passes_stores;   // A load that no earlier store of its stretch can alias.
  bool is_merged;       // An atomic whose lanes act as one where they share an address.
  bool is_joined;       // A shared access that becomes part of an earlier one,
  uint8_t joined_words; // and for that one, how many words they come to.
  float spills;         // Its share of the accesses that spill registers.
} Price;

static inline bool is_constant(Operand operand) {
  return operand <= 0;
}

Price price_alone(const Instruction *instruction);
// A price for each instruction, which lasts as long as the module.
Price *price_kernel(const Kernel *kernel, const Allocation *allocation);

// hierarchy.c

typedef struct {
  Server issue;
  Server pipes[PIPE_SHARED];
} Scheduler;

enum {
  CONTENDED_WORDS = 256 // Words that hash alike share a queue.
};

typedef struct {
  Scheduler schedulers[SCHEDULERS];
  Server shared_pipe, port_in, port_out, warp_starter;
  Server contended_words[CONTENDED_WORDS]; // Of shared memory.
  unsigned index;
  Cache l1;
  Cycles invalidated; // When its L1 was last emptied.
  Cycles *fills;      // A ring of when each of the latest misses arrives, one for each line.
  uint32_t next_fill;
} Multiprocessor;

typedef struct {
  Server server;
  Cycles writes; // That it has saved up.
} Channel;

enum {
  LINE_QUEUES = 1 << 14, // Lines that hash alike share a queue, so there are many.
};

typedef struct {
  Cycles now;
  bool is_skipping; // The clock is stopped, and only the caches follow what happens.
  Multiprocessor multiprocessors[MULTIPROCESSORS];
  Server dispatcher, relay;
  Cache l2;
  Server slices[L2_SLICES];
  Channel channels[DRAM_CHANNELS];
  Server line_queues[LINE_QUEUES];
  Cycles drained; // When all that has been asked of the L2 and DRAM is done.
  // In this launch.
  Cycles launch_start;
  uint64_t dram_bytes, l2_bytes;
  Cycles l2_busy, dram_busy, line_busy; // Of the average slice and channel, and the busiest line.
} Gpu;

extern Gpu gpu;

// Empties the L1s, gives them their size, and clears what is counted for each launch.
void gpu_begin_launch(unsigned multiprocessors, uint64_t l1_bytes);

typedef struct {
  Cycles done;     // When a result is back, or a store has reached the L2.
  Cycles accepted; // When a store has left the last queue on its way.
} Completion;

// One line of an access that leaves a multiprocessor's pipe at the time `at`.
Completion access_line(Multiprocessor *multiprocessor, const Access *access, LineUse use,
                       Cycles at);

// pipeline.c

// Why a warp was slow.
typedef enum {
  STALL_INSTRUCTIONS,
  STALL_MEMORY,
  STALL_OTHER_THREADS,
  STALL_COUNT,
} Stall;

// Accesses in different classes cannot alias.
typedef enum {
  CLASS_SHARED,
  CLASS_GLOBAL,
  CLASS_PRIVATE,
  CLASS_COUNT,
} AliasClass;

// A generic address is most likely a global one.
static inline AliasClass alias_class(const Instruction *instruction) {
  Space space = instruction->space;
  if (space == SPACE_GENERIC || space == SPACE_GLOBAL) {
    return CLASS_GLOBAL;
  }
  return space == SPACE_SHARED ? CLASS_SHARED : CLASS_PRIVATE;
}

enum {
  MAX_COPY_GROUPS = 8
};

// The times of one warp. A stretch is the instructions between two boundaries.
typedef struct WarpClock {
  Warp *warp;
  Multiprocessor *multiprocessor;
  Scheduler *scheduler;
  Cycles *ready; // For each register.
  Cycles start;  // Of the present stretch.
  Cycles end;    // By then all of its instructions so far have issued.
  Cycles issue;  // Of the latest instruction.
  Cycles predicate;
  Cycles wake;            // What it waits for, or 0.
  struct WarpClock *next; // In the agenda.
  bool is_in_agenda;      // Or running.
  bool has_waited;        // For another block, since it last published.
  bool has_relayed;       // Whether its block has, since a barrier. Only the first warp keeps this.
  Stall stall;            // Why its longest stretch since a barrier took so long,
  Cycles longest_stretch; // and how long that was.
  Cycles loaded;          // When its latest load from beyond the L1 arrives.
  struct {
    Cycles stored, accessed; // When the latest issued.
    Cycles settled;          // When all are complete.
  } order[CLASS_COUNT];
  Cycles *loads; // A ring of when each register that it has for loads in flight is filled.
  uint32_t next_load;
  uint32_t trips; // Of an unrolled loop, in the present stretch.
  uint32_t copy_groups;
  Cycles copied, group_copied[MAX_COPY_GROUPS];
} WarpClock;

void clock_restart(WarpClock *clock, Cycles at);
// No later instruction of the warp issues before this time.
void clock_hold(WarpClock *clock, Cycles until, Stall stall);

// Returns when an instruction gets its turn. One that has risen to a time before the clock's is not
// held up, but the end of its stretch still is, by all but the `slack` that a queue takes up.
static inline Cycles occupy(WarpClock *clock, Server *server, Cycles at, Cycles service,
                            Cycles slack) {
  Cycles turn = take_turn(server, gpu.now, service);
  clock->end = later(clock->end, server->free_at - slack);
  return at < gpu.now ? at : later(at, turn);
}

static inline Cycles occupy_shared_pipe(WarpClock *clock, Cycles at, Cycles service) {
  return occupy(clock, &clock->multiprocessor->shared_pipe, at, service, ACCESS_QUEUE);
}

// accesses.c

// The store of an asynchronous copy happens when its data arrive, and the warp does not wait.
static inline bool is_deferred(const Instruction *instruction) {
  return has_flag(instruction, FLAG_ASYNC) && instruction->opcode == OP_ST;
}

// When an access whose operands are ready at the time `at` may issue, given those before it.
Cycles order_access(WarpClock *clock, const Instruction *instruction, const Price *price,
                    Cycles at);
// When a fence lets the warp go on.
Cycles after_fence(const WarpClock *clock, const Instruction *instruction);

// schedule.c

// How far a launch has come.
typedef struct {
  Cycles time;
  uint64_t steps;   // Instructions.
  uint64_t waiting; // Those of them that only wait for other threads. The others are work.
  uint64_t lines;   // Of global memory, that the work has accessed.
  uint64_t blocks;  // That have finished.
} Progress;

typedef struct Timing {
  Launch *launch;
  const Price *prices;
  uint32_t load_registers; // How many each thread has for loads in flight.
  Progress progress;
  uint32_t live_blocks;
  struct Agenda *agenda;
  uint64_t signs_of_life; // At the watchdog's latest round.
  // These explain the estimate.
  Cycles stalls[STALL_COUNT];
  Cycles block_time; // The sum of how long each block was resident.
  Cycles timed;      // The time for which the clock ran,
  double byte_time;  // and in that time, the sum of each load's bytes times its latency.
} Timing;

static inline uint64_t blocks_left(const Timing *timing) {
  return volume(timing->launch->request.grid) - timing->launch->blocks_started;
}

// Moves the clock on to the warp that is due next, and gives it a turn.
void run_next_warp(Timing *timing);
// Returns whether another block has taken the place of this one, which has ended.
bool replace_block(Timing *timing, Block *block);
// Makes every warp that can run due now.
void resume_clock(Timing *timing);

// sampling.c
// Runs the blocks that have been placed, and all that follow them.
void run_sampled(Timing *timing);

// limit.c
Limit find_limit(const Timing *timing, Cycles duration);

#endif
