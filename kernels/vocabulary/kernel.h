// Host code and a kernel while they are being written, and how values pass from one to the other.
#ifndef HEDDLE_KERNELS_VOCABULARY_KERNEL_H
#define HEDDLE_KERNELS_VOCABULARY_KERNEL_H

#include "ir/builder.h"
#include "ir/hardware.h"
#include "kernels/settings.h"

enum {
  DEFAULT_BLOCK_SIZE = 256,
  THREADS_PER_MULTIPROCESSOR = 2048,
};

// A scalar that host code computes.
typedef struct {
  Value *value;
} Host;

typedef VECTOR(Host) Hosts;

// A list that lives until the end of the enclosing C block.
#define HOSTS(...) ((Hosts){(Host[]){__VA_ARGS__}, sizeof((Host[]){__VA_ARGS__}) / sizeof(Host), 0})

// These two share the list's items.
Hosts hosts_of(Values host_values);
Values values_of(Hosts hosts);
Hosts hosts_slice(Hosts hosts, size_t start, size_t count);
Hosts hosts_drop(Hosts hosts, size_t count);
Hosts hosts_copy(Arena *arena, Hosts hosts);
Host hosts_last(Hosts hosts);
// All but the last.
Hosts hosts_leading(Hosts hosts);

// How the values of the segop level are bound in this code. See kernels/thread/thread.h.
typedef struct Lowering Lowering;

typedef struct {
  Builder *builder;
  Arena *arena; // For what is needed only until the lowering is over.
  Lowering *lowering;
  const Settings *settings;
  VECTOR(Remark) missed; // For the pass to report.
} HostCode;

// The launch is written last. So a kernel gains parameters as its code asks for host values, and
// host code can be added to meanwhile.
typedef struct {
  Builder *builder;
  Arena *arena;
  Lowering *lowering;
  HostCode *host;
  const Op *op; // What it is the kernel of, or null.
  Function *function;
  uint32_t threads;  // In a block.
  Host blocks;       // In the grid.
  Host shared_bytes; // Of dynamic shared memory, so far.

  // For this folder alone.
  Values arguments;
  Map parameters;  // From host values.
  Map reciprocals; // From host values.
  Value *counters;
  Host counter_count;
  Values temporaries;
} Kernel;

// Host code.

// The block size that the user asked for, or the default.
uint32_t block_size(const HostCode *host);
// A value that the user can set at run time. Its name must be in support/tuning_names.c.
Host tuning(HostCode *host, const char *name, Host fallback);
Host multiprocessors(HostCode *host);
// The most shared memory that a block can have, in bytes.
Host shared_limit(HostCode *host);
// How many blocks of this size fill the device, as a tuning value with this name.
Host resident_blocks(HostCode *host, uint32_t threads, const char *name);
// Tells `heddle explain` of something that will be slower than it might be.
void remark_missed(HostCode *host, Location location, const char *message);

// A kernel's life. Most kernels use KERNEL of kernels/thread/thread.h, which calls these.

Kernel *kernel_new(HostCode *host, const char *name, Location location, uint32_t threads,
                   Host blocks);
// Ends the kernel's code. The second launches it, and frees its temporaries.
void kernel_end(Kernel *k);
void emit_launch(Kernel *k);

// Parameters.

// The parameter that a host value is passed in. Literals are not passed.
Value *imported(Kernel *k, Host value);
Values imported_all(Kernel *k, Hosts values);
// The reverse. Returns false unless the value is a parameter or a literal.
bool find_argument(const Kernel *k, Value *value, Host *argument);
// A pointer whose argument is known only once the kernel is complete, and the way to give it.
Value *late_parameter(Kernel *k);
void pass_late_argument(Kernel *k, Value *parameter, Host argument);

// A thread's place, as in CUDA. The first four are i32.

Value *thread_id(Kernel *k);
Value *lane_id(Kernel *k);
Value *warp_id(Kernel *k); // In its block.
Value *block_count(Kernel *k);
Value *block_id(Kernel *k);
Value *global_thread_id(Kernel *k);
Value *is_first_thread(Kernel *k); // Of its block.

// __syncthreads() and __syncwarp().
void sync_block(Kernel *k);
void sync_warp(Kernel *k);
// A kernel ends as it starts if an earlier launch has failed, unless it asks this. It must then
// do nothing more if the answer is true.
Value *earlier_launch_has_failed(Kernel *k);
// That lane's value. The whole warp takes part.
Value *shuffle(Kernel *k, Value *value, Value *lane);

#endif
