// Where a thread keeps the arrays that it makes: in registers if they are small and fixed, and
// otherwise on the launch's heap, which runtime/heap.c sizes.
//
// Each place in the code takes a block when a thread first gets there, and reuses it, so nothing is
// ever freed. When memory is short, threads take turns at the heap's arenas instead. A turn is the
// outermost `attempt` around such code, which no array outlives and in which no thread waits for
// another turn. It starts with an empty arena.
#include "passes/lower/lower.h"

#include "heddle/abi.h"

#include <stddef.h>

// Far more than any device holds, and few enough that no count of bytes overflows.
#define MAX_ELEMENTS (INT64_C(1) << 40)
#define MAX_COUNTED_BYTES (INT64_C(1) << 56)

#define HEADER_FIELD(name) ((int64_t)offsetof(heddle_rt_heap_header, name))

struct Heap {
  Value *header;
  Value *takes_turns;
  // Of the thread's arena. Its counter starts at 1, so `origin` is the byte before it.
  Value *arena_bytes;
  Value *origin;
  Value *counter;
  // Host values: the operands of the `heap` op.
  Value *likely_bytes;
  Value *fixed_bytes;
  Value *varying_bytes;
};

static Value *field_address(Kernel *kernel, int64_t field) {
  Builder *builder = kernel->device->builder;
  return emit_offset(builder, kernel->heap->header, literal_i64(builder, field), SCALAR_U8);
}

// This field and the next.
static Values read_fields(Kernel *kernel, int64_t field) {
  return emit_loads(kernel->device->builder, field_address(kernel, field), SCALAR_I64, 2, true);
}

// Every thread finds its arena as it starts.
static Heap *require_heap(Kernel *kernel) {
  if (kernel->heap) {
    return kernel->heap;
  }
  Builder *builder = kernel->device->builder;
  Builder here = *builder;
  *builder = builder_at_start(builder);
  Heap *heap = kernel->heap = ARENA_NEW(kernel->host->arena, Heap);
  Value *zero = literal_i64(builder, 0);
  heap->likely_bytes = heap->fixed_bytes = heap->varying_bytes = zero;
  heap->header = kernel_add_pointer(kernel);
  Values shape = read_fields(kernel, HEADER_FIELD(arenas));
  Values firsts = read_fields(kernel, HEADER_FIELD(memory));
  heap->arena_bytes = shape.at[1];
  heap->takes_turns = emit_immediate(builder, OP_GT, shape.at[0], 0);
  Op *choice = if_begin(builder, heap->takes_turns);
  Value *arena = emit_binary(builder, OP_REM, kernel_global_thread(kernel), shape.at[0]);
  arena->op->attributes.flags |= FLAG_UNCHECKED;
  Value *memory = emit_add(builder, firsts.at[0], emit_mul(builder, arena, heap->arena_bytes));
  Value *counter = emit_immediate(builder, OP_MUL, arena, sizeof(uint64_t));
  if_else(builder, choice, VALUES(memory, emit_add(builder, firsts.at[1], counter)));
  Values own = body_end(builder, firsts);
  heap->origin =
      emit_offset(builder, heap->header, emit_immediate(builder, OP_SUB, own.at[0], 1), SCALAR_U8);
  heap->counter = emit_offset(builder, heap->header, own.at[1], SCALAR_U8);
  *builder = here;
  return heap;
}

// A variable of the thread that starts at 0, wherever it is first used.
static Value *thread_variable(Kernel *kernel) {
  Builder prologue = builder_at_start(kernel->device->builder);
  Value *variable = emit_unary(&prologue, OP_LOCAL, literal_i64(&prologue, sizeof(int64_t)));
  emit_store(&prologue, variable, VALUES(literal_i64(&prologue, 0)));
  return variable;
}

static Value *clamp_count(Builder *builder, Value *count) {
  return emit_immediate(builder, OP_MIN, emit_immediate(builder, OP_MAX, count, 1), MAX_ELEMENTS);
}

// Sizes may be negative in code that never runs, and their product may not fit an i64.
static Value *count_bytes(Builder *builder, Scalar scalar, Values sizes, int64_t alignment) {
  Value *count = clamp_count(builder, emit_product(builder, sizes));
  if (sizes.count > 1) {
    Value *estimate = emit_cast(builder, sizes.at[0], SCALAR_F32);
    for (size_t axis = 1; axis < sizes.count; axis++) {
      estimate = emit_mul(builder, estimate, emit_cast(builder, sizes.at[axis], SCALAR_F32));
    }
    Value *most = literal_i64(builder, MAX_ELEMENTS);
    Value *is_vast = emit_binary(builder, OP_GT, estimate, emit_cast(builder, most, SCALAR_F32));
    count = emit_select(builder, is_vast, most, count);
  }
  Value *bytes = emit_immediate(builder, OP_MUL, count, (int64_t)scalar_bytes(scalar));
  bytes = emit_immediate(builder, OP_ADD, bytes, alignment - 1);
  return emit_immediate(builder, OP_AND, bytes, -alignment);
}

// What the host knows of whether a turn gets to some code.
typedef struct {
  Value *is_possible; // A host value.
  bool is_up_to_thread;
} Reach;

static Reach find_reach(Kernel *kernel, const Region *region) {
  Builder *host = kernel->host->builder;
  Reach reach = {literal_bool(host, true), false};
  for (; region->parent && region->parent != kernel->turn; region = region->parent->parent) {
    const Op *op = region->parent;
    if (op->code != OP_IF && op->code != OP_FOR) {
      reach.is_up_to_thread |= op->code == OP_WHILE && region != op->regions.at[0];
      continue;
    }
    Value *runs = kernel_argument_of(kernel, op->operands.at[0]);
    if (!runs) {
      reach.is_up_to_thread = true;
      continue;
    }
    if (op->code == OP_FOR) {
      runs = emit_immediate(host, OP_GT, runs, 0);
    } else if (region != op->regions.at[0]) {
      runs = emit_unary(host, OP_NOT, runs);
    }
    reach.is_possible = emit_and(host, reach.is_possible, runs);
  }
  return reach;
}

// `host_bytes` is null if only the thread knows the size.
static void count_on_host(Kernel *kernel, Reach reach, Value *host_bytes) {
  Builder *host = kernel->host->builder;
  Heap *heap = kernel->heap;
  if (!host_bytes) {
    Value *limit = emit_tuning(host, "heap_bytes", literal_i64(host, INT64_MAX));
    limit = emit_immediate(host, OP_MAX, limit, HEDDLE_RT_HEAP_ALIGNMENT);
    heap->varying_bytes = emit_select(host, reach.is_possible, limit, heap->varying_bytes);
    return;
  }
  Value *bytes = emit_select(host, reach.is_possible, host_bytes, literal_i64(host, 0));
  heap->fixed_bytes = emit_add(host, heap->fixed_bytes, bytes);
  if (!reach.is_up_to_thread) {
    heap->likely_bytes = emit_add(host, heap->likely_bytes, bytes);
  }
}

// Fails unless the `bytes` that were taken when the counter was `old` are in the arena. The host
// then learns what one element needs: all that it has taken if it has the arena to itself, and
// otherwise at least `needed`.
static void check_in_arena(Kernel *kernel, Value *old, Value *bytes, Value *needed) {
  Builder *builder = kernel->device->builder;
  const Heap *heap = kernel->heap;
  Value *end = emit_immediate(builder, OP_SUB, emit_add(builder, old, bytes), 1);
  Op *refusal = if_begin(builder, emit_binary(builder, OP_GT, end, heap->arena_bytes));
  Value *wanted = emit_select(builder, heap->takes_turns, end, needed);
  emit_atomic(builder, field_address(kernel, HEADER_FIELD(wanted)), "max", wanted);
  // Refused requests still count, and enough of them would wrap the counter round.
  emit_atomic(builder, heap->counter, "min", literal_i64(builder, MAX_COUNTED_BYTES));
  emit_check(builder, literal_bool(builder, false),
             VALUES(literal_string(builder, HEDDLE_RT_HEAP_REFUSAL)));
  if_end_void(builder, refusal);
}

// The address that a variable has, as a distance from the arena's origin.
static Value *load_address(Kernel *kernel, Value *variable) {
  Builder *builder = kernel->device->builder;
  return emit_offset(builder, kernel->heap->origin, emit_load(builder, variable, SCALAR_I64),
                     SCALAR_U8);
}

// A variable that is 0 while the place has no block.
static Value *new_place(Kernel *kernel) {
  Value *variable = thread_variable(kernel);
  VECTOR_PUSH(kernel->host->arena, &kernel->places, variable);
  return variable;
}

// The lanes that get here together take one block and interleave their elements in it, so that
// accesses in step coalesce.
static Array allocate_interleaved(Kernel *kernel, Scalar scalar, Values sizes, Value *host_bytes) {
  Builder *builder = kernel->device->builder;
  Value *bytes = kernel_import(kernel, host_bytes);
  Value *step = new_place(kernel);
  Value *start = thread_variable(kernel);
  Op *first =
      if_begin(builder, emit_immediate(builder, OP_EQ, emit_load(builder, step, SCALAR_I32), 0));
  Values group = emit_binary(builder, OP_RESERVE, kernel->heap->counter, bytes)->op->results;
  Value *block_bytes = emit_mul(builder, bytes, emit_widened(builder, group.at[2]));
  check_in_arena(kernel, group.at[0], block_bytes, bytes);
  Value *own = emit_immediate(builder, OP_MUL, emit_widened(builder, group.at[1]),
                              (int64_t)scalar_bytes(scalar));
  emit_store(builder, start, VALUES(emit_add(builder, group.at[0], own)));
  emit_store(builder, step, VALUES(group.at[2]));
  if_end_void(builder, first);
  Value *lanes = emit_widened(builder, emit_load(builder, step, SCALAR_I32));
  return array_packed(builder, scalar, load_address(kernel, start), sizes, lanes);
}

// A place that outgrows its block takes one at least twice as large, which bounds the waste.
static Array allocate_growing(Kernel *kernel, Scalar scalar, Values sizes) {
  Builder *builder = kernel->device->builder;
  Value *capacity = new_place(kernel);
  Value *start = thread_variable(kernel);
  Value *needed = count_bytes(builder, scalar, sizes, VECTOR_BYTES);
  Value *held = emit_load(builder, capacity, SCALAR_I64);
  Op *growth = if_begin(builder, emit_binary(builder, OP_GT, needed, held));
  Value *bytes = emit_binary(builder, OP_MAX, needed, emit_add(builder, held, held));
  Value *old = emit_atomic(builder, kernel->heap->counter, "add", bytes);
  check_in_arena(kernel, old, bytes, needed);
  emit_store(builder, start, VALUES(old));
  emit_store(builder, capacity, VALUES(bytes));
  if_end_void(builder, growth);
  Value *one = literal_i64(builder, 1);
  return array_packed(builder, scalar, load_address(kernel, start), sizes, one);
}

Array private_allocate(Lowering *device, const Value *like, Values sizes, const Region *as_if_in) {
  Builder *builder = device->builder;
  Kernel *kernel = device->kernel;
  Type type = like->type;
  if (fits_registers(type)) {
    int64_t bytes = (register_count(type) + 1) * (int64_t)scalar_bytes(type.scalar);
    Value *address = emit_unary(builder, OP_LOCAL, literal_i64(builder, bytes));
    return array_packed(builder, type.scalar, address, type.sizes, literal_i64(builder, 1));
  }
  require_heap(kernel);
  Values known = NO_VALUES;
  Value *host_bytes =
      find_on_host(kernel, type.sizes, &known)
          ? count_bytes(kernel->host->builder, type.scalar, known, HEDDLE_RT_HEAP_ALIGNMENT)
          : NULL;
  count_on_host(kernel, find_reach(kernel, as_if_in), host_bytes);
  if (host_bytes) {
    return allocate_interleaved(kernel, type.scalar, sizes, host_bytes);
  }
  pass_remark(device->pass, REMARK_MISSED, builder->attributes.location,
              "this array is on the device heap, since its size is known only in the thread");
  return allocate_growing(kernel, type.scalar, sizes);
}

Op *attempt_begin(Lowering *device, Values fallback) {
  Op *attempt = op_begin(device->builder, OP_ATTEMPT, fallback);
  region_begin(device->builder, attempt);
  if (!device->kernel->turn) {
    device->kernel->turn = attempt;
  }
  return attempt;
}

Values attempt_end(Lowering *device, Op *attempt, Values yields) {
  Builder *builder = device->builder;
  Kernel *kernel = device->kernel;
  Values places = NO_VALUES;
  if (kernel->turn == attempt) {
    places = kernel->places;
    kernel->places = NO_VALUES;
    kernel->turn = NULL;
  }
  if (places.count == 0) {
    return body_end(builder, yields);
  }
  attempt->code = OP_TURN;
  op_add(builder->module, attempt, LABEL_AT,
         VALUES(kernel->heap->counter, kernel->heap->takes_turns));
  Values results = body_end(builder, yields);
  Op *has_lost_arena = if_begin(builder, kernel->heap->takes_turns);
  for (size_t i = 0; i < places.count; i++) {
    emit_store(builder, places.at[i], VALUES(literal_i64(builder, 0)));
  }
  if_end_void(builder, has_lost_arena);
  return results;
}

Value *heap_has_sufficed(Kernel *kernel) {
  Builder *builder = kernel->device->builder;
  Value *lane = emit_immediate(builder, OP_AND, kernel_thread(kernel), WARP_SIZE - 1);
  Value *zero = literal_i64(builder, 0);
  Op *leader = if_begin(builder, emit_immediate(builder, OP_EQ, lane, 0));
  Value *wanted = emit_atomic(builder, field_address(kernel, HEADER_FIELD(wanted)), "max", zero);
  if_else(builder, leader, VALUES(wanted));
  wanted = body_end(builder, VALUES(zero)).at[0];
  wanted = emit_binary(builder, OP_SHUFFLE, wanted, literal_i32(builder, 0));
  return emit_immediate(builder, OP_EQ, wanted, 0);
}

// From the array's lowest element to its highest.
static void preserve(Builder *host, Array array) {
  Value *below = literal_i64(host, 0);
  Value *count = literal_i64(host, 1);
  for (size_t axis = 0; axis < array.sizes.count; axis++) {
    Value *last = emit_immediate(host, OP_SUB, array.sizes.at[axis], 1);
    Value *span = emit_mul(host, last, array.strides.at[axis]);
    below = emit_add(host, below, emit_immediate(host, OP_MIN, span, 0));
    count = emit_add(host, count, emit_unary(host, OP_ABS, span));
  }
  Op *guard = if_begin(host, emit_immediate(host, OP_GT, emit_product(host, array.sizes), 0));
  Value *bytes = emit_immediate(host, OP_MUL, count, (int64_t)scalar_bytes(array.scalar));
  emit_binary(host, OP_PRESERVE, emit_offset(host, array.address, below, array.scalar), bytes);
  if_end_void(host, guard);
}

void heap_request(Kernel *kernel) {
  Builder *host = kernel->host->builder;
  const Heap *heap = kernel->heap;
  INVARIANT(kernel->host->arena->trap, kernel->places.count == 0);
  kernel->arguments.at[heap->header->position] =
      emit(host, OP_HEAP,
           VALUES(kernel->workers, heap->likely_bytes, heap->fixed_bytes, heap->varying_bytes));
  for (size_t i = 0; i < kernel->accumulators.count && !kernel->skips_contributions; i++) {
    const Accumulator *accumulator = kernel->accumulators.at[i];
    if (accumulator_is_idempotent(accumulator->open)) {
      continue;
    }
    for (size_t k = 0; k < op_inputs(accumulator->open).count; k++) {
      preserve(host, accumulator->destinations[k]);
    }
  }
}
