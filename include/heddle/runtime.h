/* libheddle_rt: calling compiled programs. It needs no compiler. See docs/embedding/api.md.
 *
 * A context holds a device, a stream and the latest error. It and its programs are used by one
 * thread at a time; separate contexts share nothing. A function that returns a status other than
 * HEDDLE_OK leaves a message in the context. No function prints or exits. */
#ifndef HEDDLE_RUNTIME_H
#define HEDDLE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct heddle_context heddle_context;
typedef struct heddle_program heddle_program;

typedef enum heddle_status {
  HEDDLE_OK,
  HEDDLE_FAILED,      /* Bad arguments to an entry, or a check that failed at run time. */
  HEDDLE_REJECTED,    /* A misuse of this interface, or a program that is not valid. */
  HEDDLE_ENVIRONMENT, /* No memory, no driver, or a fault that the driver reports. */
  HEDDLE_INTERNAL     /* A fault in heddle itself. */
} heddle_status;

/* Lines and columns count from 1. A null file means that there is no place to name. */
typedef struct heddle_location {
  const char *file;
  uint32_t line;
  uint32_t column;
} heddle_location;

const char *heddle_version(void);

/* Contexts */

/* Null if there is no memory. */
heddle_context *heddle_context_new(void);
/* Its programs, builders and values stay valid, and may be freed later. Null is allowed. */
void heddle_context_free(heddle_context *context);

/* Both are valid until the next call on the context or one of its programs. */
const char *heddle_error_message(const heddle_context *context);
heddle_location heddle_error_location(const heddle_context *context);

typedef enum heddle_device {
  HEDDLE_DEVICE_CUDA,
  HEDDLE_DEVICE_SIMULATOR,  /* $HEDDLE_SIMULATOR, else the one installed with this library. */
  HEDDLE_DEVICE_INTERPRETER /* Runs parsed and built programs, on values in host memory. */
} heddle_device;

/* Chooses where entries run, once: in the caller's CUcontext or, if that is null, in the primary
 * context of the device with this ordinal. */
heddle_status heddle_context_open(heddle_context *context, heddle_device device, int ordinal,
                                  void *cuda_context);
/* The name that the driver gives the open device, or null if no driver is in use. */
const char *heddle_device_name(const heddle_context *context);
/* Whether the open device is the simulator, which may also be posing as the system's driver. */
int heddle_device_is_simulated(const heddle_context *context);

/* The CUstream that work is queued in. Until one is set it is the context's own, which keeps in
 * order with CUDA's default stream. Work in the new stream follows all that is in the old one,
 * which must still exist. Null is the default stream. */
void *heddle_stream(const heddle_context *context);
heddle_status heddle_set_stream(heddle_context *context, void *stream);

/* Device memory, 256-aligned, in the order of `stream`: work that was queued there before a
 * `deallocate` may still be using the memory. `allocate` returns null if there is none. */
typedef struct heddle_allocator {
  void *(*allocate)(void *user, size_t bytes, void *stream);
  void (*deallocate)(void *user, void *memory, size_t bytes, void *stream);
  void *user;
} heddle_allocator;

/* Replaces the context's own pool. It must come before heddle_context_open. */
heddle_status heddle_set_allocator(heddle_context *context, const heddle_allocator *allocator);

/* Values */

typedef enum heddle_scalar {
  HEDDLE_BOOL, /* A byte. Any but 0 is true. */
  HEDDLE_I8,
  HEDDLE_I16,
  HEDDLE_I32,
  HEDDLE_I64,
  HEDDLE_U8,
  HEDDLE_U16,
  HEDDLE_U32,
  HEDDLE_U64,
  HEDDLE_F16,
  HEDDLE_BF16,
  HEDDLE_F32,
  HEDDLE_F64
} heddle_scalar;

enum {
  HEDDLE_ON_DEVICE = 1, /* `data` is a device address. */
  HEDDLE_DONATED = 2,   /* A call may overwrite this argument, and return its memory as a result. */
  HEDDLE_READ_ONLY = 4  /* It is never overwritten, even if donated, and cannot take a result. */
};

typedef struct heddle_owner heddle_owner;

/* A scalar (rank 0) or an array. The caller's own memory is described by filling one in. */
typedef struct heddle_value {
  heddle_scalar scalar;
  size_t rank;
  const int64_t *sizes;
  const void *data;       /* The element whose indices are all 0. Any alignment will do. */
  const int64_t *strides; /* In elements, of any sign; or null for dense and row-major. */
  uint32_t flags;
  heddle_owner *owner; /* Null, unless heddle made the value, which must then be released. */
} heddle_value;

/* Frees what the value owns, and clears all but HEDDLE_ON_DEVICE, so that it can take another
 * result. Any thread may call it at any time. Null is allowed. */
void heddle_value_release(heddle_value *value);
/* Lets one more copy of the structure be released, or given to DLPack. Any thread may. */
void heddle_value_retain(const heddle_value *value);

/* `to` is treated as a result of heddle_call. A source on the device must be dense. A copy to the
 * host includes a heddle_sync. */
heddle_status heddle_value_copy(heddle_context *context, const heddle_value *from,
                                heddle_value *to);

/* Neither copies, and each takes over what it is given if it succeeds: releasing the value calls
 * the tensor's deleter, and the tensor's deleter releases the value, which is cleared here. */
struct DLManagedTensorVersioned;
heddle_status heddle_value_from_dlpack(heddle_context *context,
                                       struct DLManagedTensorVersioned *tensor,
                                       heddle_value *value);
heddle_status heddle_value_to_dlpack(heddle_context *context, heddle_value *value,
                                     struct DLManagedTensorVersioned **tensor);
/* The same in the form from before DLPack 1.0, which many consumers ask for. That cannot say
 * HEDDLE_READ_ONLY, so such a value is refused. */
struct DLManagedTensor;
heddle_status heddle_value_to_legacy_dlpack(heddle_context *context, heddle_value *value,
                                            struct DLManagedTensor **tensor);

/* Programs */

/* What `heddle compile --emit lib` defines in its object file. */
typedef struct heddle_library heddle_library;

/* On failure *program is null. */
heddle_status heddle_program_link(heddle_context *context, const heddle_library *library,
                                  heddle_program **program);
/* Waits for the program's calls. Null is allowed. */
void heddle_program_free(heddle_program *program);

typedef struct heddle_binder {
  const char *declaration; /* Such as "xs: [n]f32", or for a result "[n]f32". */
  heddle_scalar scalar;
  size_t rank;
} heddle_binder;

typedef struct heddle_entry {
  const char *name;
  size_t parameter_count;
  const heddle_binder *parameters;
  size_t result_count;
  const heddle_binder *results;
} heddle_entry;

/* Descriptions live as long as the program. The second gives null past the last entry. */
heddle_status heddle_program_entry(heddle_program *program, const char *name,
                                   const heddle_entry **entry);
const heddle_entry *heddle_program_entry_at(const heddle_program *program, size_t index);

/* Something that is no error, and that the user should be told: a name in a tuning file that was
 * passed over, or saved code that was compiled again. */
typedef struct heddle_warning {
  heddle_location location;
  const char *message;
} heddle_warning;

/* Returns 0 past the last warning. Any function that takes the program may add one.
 * The strings live as long as the program. */
int heddle_program_warning(const heddle_program *program, size_t index, heddle_warning *warning);

/* The names of the tuning values that are read at launch. They live as long as the program. */
heddle_status heddle_program_tuning_names(heddle_program *program, const char *const **names,
                                          size_t *count);
/* Sets one of them for later calls, with no compiling. A negative value restores the default. */
heddle_status heddle_program_tune(heddle_program *program, const char *name, int64_t value);
/* What one of them has been by default in a call, or -1 if no call has read it. */
heddle_status heddle_program_tuning_default(heddle_program *program, const char *name,
                                            int64_t *value);
/* Sets all of them that are in the text of a tuning file, or none. The file's other values must be
 * those that the program was compiled with. A name that heddle has had, and that the program lacks,
 * is passed over with a warning. `file` is only a name for errors. */
heddle_status heddle_program_parse_tuning(heddle_program *program, const char *file,
                                          const char *text, size_t length);

/* Calls */

/* Queues a call, and waits only where the host needs a value from the device. One that waits also
 * returns the failure of an earlier call that did not, as heddle_sync does.
 *
 * A result that has `data` or `sizes` is the caller's buffer, which must be dense and have the
 * result's type and sizes. Any other is made by heddle: on the device if its flags say so, and
 * otherwise on the host. After a failure there is nothing to release. */
heddle_status heddle_call(heddle_program *program, const char *entry, const heddle_value *arguments,
                          size_t argument_count, heddle_value *results, size_t result_count);

/* Waits for the stream. Returns, and forgets, the first failure of a call that did not wait. */
heddle_status heddle_sync(heddle_context *context);
/* Whether heddle_sync might return such a failure. It never waits, and is 0 after calls whose
 * kernels have nothing to check. */
int heddle_may_have_failed(const heddle_context *context);

/* A fence stands after the work that has been queued so far. Memory that was lent to those calls
 * may be reused once it is passed. Like a program, it may be freed after its context. */
typedef struct heddle_fence heddle_fence;

/* On failure *fence is null. */
heddle_status heddle_fence_new(heddle_context *context, heddle_fence **fence);
/* Never waits. */
heddle_status heddle_fence_query(heddle_fence *fence, int *is_passed);
/* Waits until it is passed. Null is allowed. */
void heddle_fence_free(heddle_fence *fence);

/* Gives the sizes of every result, one after another, without running a kernel. Of the arrays among
 * the arguments only the sizes are read. A size that depends on their elements is -1. */
heddle_status heddle_result_sizes(heddle_program *program, const char *entry,
                                  const heddle_value *arguments, size_t argument_count,
                                  int64_t *sizes, size_t size_count);

/* Timing, by the device's own clock. The simulator's times are estimates for an H100 if it was
 * started with PTXSIM_TIMING=1, and otherwise say nothing about any GPU. */

typedef struct heddle_kernel_time {
  const char *name;
  uint64_t launches;
  double milliseconds;
} heddle_kernel_time;

typedef struct heddle_timing {
  double milliseconds; /* From start to stop. */
  size_t kernel_count;
  const heddle_kernel_time *kernels; /* Valid until timing next starts. */
} heddle_timing;

/* Timing each kernel puts two events around every launch, which adds to the whole. */
heddle_status heddle_timing_start(heddle_context *context, int times_each_kernel);
/* Includes a heddle_sync. */
heddle_status heddle_timing_stop(heddle_context *context, heddle_timing *timing);

/* What the simulator estimates of a kernel. See docs/using/timing.md. */
typedef struct heddle_kernel_estimate {
  /* Of all its launches. The time leaves out any wait for the host to make them. */
  double milliseconds;
  uint64_t dram_bytes;
  uint64_t l2_bytes;
  /* The rest is of its longest launch. The strings live as long as the process. */
  const char *limit;        /* What bounds it, in a word or two, */
  const char *meaning;      /* and in a sentence. */
  uint64_t bytes_in_flight; /* Of loads, in the average multiprocessor. */
  uint32_t resident_warps;  /* In the fullest multiprocessor. */
  uint32_t registers;       /* Of a thread. */
  int registers_are_exact;  /* Whether ptxas gave them. */
} heddle_kernel_estimate;

/* Whether the timing that last stopped was an estimate. If so, and `estimates` is not null, that is
 * set to a list that goes with the timing's `kernels`, and is valid as long. */
int heddle_timing_estimates(const heddle_context *context,
                            const heddle_kernel_estimate **estimates);

#ifdef __cplusplus
}
#endif

#endif
