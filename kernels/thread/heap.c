// Where a thread keeps the arrays that it makes: in registers if they are small and fixed, and
// otherwise on the launch's heap, which runtime/heap.c sizes.
//
// Each *site*, a place in the code that makes an array, takes a block when a thread first gets
// there and reuses it, so nothing is ever freed:
//
//   if (site.capacity < needed) {
//     site.start = atomicAdd(arena.counter, needed);
//     if (site.start + needed > arena.bytes) { atomicMax(&heap.wanted, needed); fail; }
//   }
//   array = arena.memory + site.start;
//
// After such a failure the host repeats the launch with more. When memory is short, threads take
// *turns* at the heap's arenas instead. A turn is the outermost ATTEMPT around such code, which no
// array outlives and in which no thread waits for another turn. It starts with an empty arena.
#include "kernels/thread/statements.h"

#include "heddle/abi.h"
#include "kernels/thread/accumulate.h"

#include <stddef.h>

// Far more than any device holds, and few enough that no count of bytes overflows.
#define MAX_ELEMENTS (INT64_C(1) << 40)
#define MAX_COUNTED_BYTES (INT64_C(1) << 56)

#define HEADER_FIELD(k, name) header_field(k, offsetof(heddle_rt_heap_header, name))

struct Heap {
  Pointer header;
  Value *takes_turns;
  // Of the thread's arena. Its counter starts at 1, so `origin` is the byte before it.
  Value *arena_bytes;
  Pointer origin;
  Pointer counter;
  // The operands of the `heap` op.
  Host likely_bytes;
  Host fixed_bytes;
  Host varying_bytes;
};

static Pointer header_field(Kernel *k, size_t offset) {
  return pointer_as(advance(k, k->lowering->heap->header, offset), SCALAR_I64);
}

// This field and the next.
static Values read_fields(Kernel *k, Pointer field) {
  field.is_read_only = true;
  return load_vector(k, field, 0, 2);
}

// Every thread finds its arena as it starts, so this code goes at the top of the kernel.
static void require_heap(Kernel *k) {
  if (k->lowering->heap) {
    return;
  }
  Builder here = *k->builder;
  *k->builder = builder_at_start(&here);
  Heap *heap = k->lowering->heap = ARENA_NEW(k->arena, Heap);
  heap->likely_bytes = heap->fixed_bytes = heap->varying_bytes = i64(k->host, 0);
  heap->header = (Pointer){late_parameter(k), .scalar = SCALAR_U8};
  Values shape = read_fields(k, HEADER_FIELD(k, arenas));
  Values firsts = read_fields(k, HEADER_FIELD(k, memory));
  Value *arenas = shape.at[0];
  Value *memory = firsts.at[0];
  Value *counter = firsts.at[1];
  heap->arena_bytes = shape.at[1];
  heap->takes_turns = gt(k, arenas, 0);
  IF (k, heap->takes_turns, VAR(memory), VAR(counter)) {
    Value *arena = BINARY(k, OP_REM, global_thread_id(k), arenas);
    arena->op->attributes.flags |= FLAG_UNCHECKED;
    memory = add(k, memory, mul(k, arena, heap->arena_bytes));
    counter = add(k, counter, mul(k, arena, sizeof(uint64_t)));
  }
  heap->origin = advance(k, heap->header, sub(k, memory, 1));
  heap->counter = pointer_as(advance(k, heap->header, counter), SCALAR_I64);
  *k->builder = here;
}

// An i64 variable of the thread that starts at 0, wherever it is first used.
static Pointer thread_variable(Kernel *k) {
  Builder here = *k->builder;
  *k->builder = builder_at_start(&here);
  Pointer variable = local_tuple(k, VALUES(i64(k, 0))).at[0];
  *k->builder = here;
  return variable;
}

// Sizes may be negative in code that never runs, and their product may not fit an i64.
static Value *count_bytes(Builder *builder, Scalar scalar, Values sizes, int64_t alignment) {
  Value *count = clamp(builder, product(builder, sizes), 1, MAX_ELEMENTS);
  if (sizes.count > 1) {
    Value *estimate = cast(builder, sizes.at[0], SCALAR_F32);
    for (size_t axis = 1; axis < sizes.count; axis++) {
      estimate = mul(builder, estimate, cast(builder, sizes.at[axis], SCALAR_F32));
    }
    Value *is_vast = gt(builder, estimate, cast(builder, MAX_ELEMENTS, SCALAR_F32));
    count = choose(builder, is_vast, MAX_ELEMENTS, count);
  }
  return round_up(builder, mul(builder, count, scalar_bytes(scalar)), alignment);
}

// What the host knows of whether a turn gets to some code.
typedef struct {
  Host is_possible;
  bool is_up_to_thread;
} Reach;

static Reach find_reach(Kernel *k, const Region *region) {
  HostCode *host = k->host;
  Reach reach = {boolean(host, true), false};
  for (; region->parent && region->parent != k->lowering->turn; region = region->parent->parent) {
    const Op *op = region->parent;
    Host runs;
    if (op->code != OP_IF && op->code != OP_FOR) {
      reach.is_up_to_thread |= op->code == OP_WHILE && region != op->regions.at[0];
    } else if (!find_argument(k, op->operands.at[0], &runs)) {
      reach.is_up_to_thread = true;
    } else if (op->code == OP_FOR) {
      reach.is_possible = both(host, reach.is_possible, gt(host, runs, 0));
    } else {
      runs = region == op->regions.at[0] ? runs : is_false(host, runs);
      reach.is_possible = both(host, reach.is_possible, runs);
    }
  }
  return reach;
}

// Fails unless the `bytes` that were taken when the counter was `old` are in the arena. The host
// then learns what one element needs: all that it has taken if it has the arena to itself, and
// otherwise at least `needed`.
static void check_in_arena(Kernel *k, Value *old, Value *bytes, Value *needed) {
  const Heap *heap = k->lowering->heap;
  Value *end = sub(k, add(k, old, bytes), 1);
  IF (k, gt(k, end, heap->arena_bytes)) {
    Value *wanted = choose(k, heap->takes_turns, end, needed);
    atomic(k, HEADER_FIELD(k, wanted), "max", wanted);
    // Refused requests still count, and enough of them would wrap the counter round.
    atomic(k, heap->counter, "min", i64(k, MAX_COUNTED_BYTES));
    emit_check(k->builder, boolean(k, false),
               VALUES(literal_string(k->builder, HEDDLE_RT_HEAP_REFUSAL)));
  }
}

// A variable that is 0 while the site has no block.
static Pointer new_site(Kernel *k) {
  Pointer variable = thread_variable(k);
  VECTOR_PUSH(k->arena, &k->lowering->sites, variable);
  return variable;
}

static Pointer block_address(Kernel *k, Pointer start, Scalar scalar) {
  return pointer_as(advance(k, k->lowering->heap->origin, load(k, start, 0)), scalar);
}

// For a size that the host knows. The lanes that get here together take one block and interleave
// their elements in it, so that accesses in step coalesce.
static Array allocate_interleaved(Kernel *k, Scalar scalar, Values sizes, Reach reach, Host bytes) {
  Heap *heap = k->lowering->heap;
  Host expected = choose(k->host, reach.is_possible, bytes, 0);
  heap->fixed_bytes = add(k->host, heap->fixed_bytes, expected);
  if (!reach.is_up_to_thread) {
    heap->likely_bytes = add(k->host, heap->likely_bytes, expected);
  }

  Pointer lanes = pointer_as(new_site(k), SCALAR_I32);
  Pointer start = thread_variable(k);
  IF (k, eq(k, load(k, lanes, 0), 0)) {
    Values reserved = BINARY(k, OP_RESERVE, heap->counter.address, bytes)->op->results;
    Value *old = reserved.at[0];
    Value *rank = reserved.at[1];
    Value *count = reserved.at[2];
    check_in_arena(k, old, mul(k, bytes, widen(k, count)), imported(k, bytes));
    store(k, start, 0, add(k, old, mul(k, widen(k, rank), scalar_bytes(scalar))));
    store(k, lanes, 0, count);
  }
  Value *step = widen(k, load(k, lanes, 0));
  return array_packed(k->builder, block_address(k, start, scalar), sizes, step);
}

// For a size that only the thread knows. A site that outgrows its block takes one at least twice as
// large, which bounds the waste.
static Array allocate_growing(Kernel *k, Scalar scalar, Values sizes, Reach reach) {
  HostCode *host = k->host;
  Heap *heap = k->lowering->heap;
  Host limit = tuning(host, "heap_bytes", i64(host, INT64_MAX));
  limit = max(host, limit, HEDDLE_RT_HEAP_ALIGNMENT);
  heap->varying_bytes = choose(host, reach.is_possible, limit, heap->varying_bytes);
  remark_missed(host, k->builder->attributes.location,
                "this array is on the device heap, since its size is known only in the thread");

  Pointer capacity = new_site(k);
  Pointer start = thread_variable(k);
  Value *needed = count_bytes(k->builder, scalar, sizes, VECTOR_BYTES);
  Value *held = load(k, capacity, 0);
  IF (k, gt(k, needed, held)) {
    Value *bytes = max(k, needed, add(k, held, held));
    Value *old = BINARY(k, OP_CLAIM, heap->counter.address, bytes);
    check_in_arena(k, old, bytes, needed);
    store(k, start, 0, old);
    store(k, capacity, 0, bytes);
  }
  return array_dense(k->builder, block_address(k, start, scalar), sizes);
}

typedef VECTOR(Array) ArrayPlaces;

void place_array(Lowering *lowering, const void *key, Array array) {
  ArrayPlaces *places = map_get(&lowering->places, key);
  if (!places) {
    places = ARENA_NEW(lowering->arena, ArrayPlaces);
    map_put(&lowering->places, key, places);
  }
  VECTOR_PUSH(lowering->arena, places, array);
}

bool take_place(Lowering *lowering, const void *key, Array *array) {
  ArrayPlaces *places = map_get(&lowering->places, key);
  if (!places) {
    return false;
  }
  *array = places->at[places->count - 1];
  places->count -= places->count > 1;
  return true;
}

// The result whose row this array is made in, or null.
static const Value *result_around(const Kernel *k, const Value *like) {
  const ThreadRows *rows = k->host->lowering->rows;
  for (size_t i = 0; rows && i < rows->made.count; i++) {
    if (rows->made.at[i].like == like) {
      return rows->made.at[i].result;
    }
  }
  return NULL;
}

Array private_allocate(Kernel *k, const Value *like, Values sizes, const Region *as_if_in) {
  Array placed;
  if (take_place(k->lowering, like, &placed)) {
    return placed;
  }
  const Value *result = result_around(k, like);
  if (result) {
    Array whole = imported_array(k, lowered_array(k->host, result));
    return array_part(k->builder, whole, lowered_all(k, k->op->regions.at[0]->parameters));
  }
  Type type = like->type;
  if (fits_registers(type)) {
    int64_t bytes = (register_count(type) + 1) * (int64_t)scalar_bytes(type.scalar);
    Pointer local = {UNARY(k, OP_LOCAL, bytes), .scalar = type.scalar};
    return array_dense(k->builder, local, type.sizes);
  }
  require_heap(k);
  Reach reach = find_reach(k, as_if_in);
  Hosts known;
  if (!find_on_host(k, type.sizes, &known)) {
    return allocate_growing(k, type.scalar, sizes, reach);
  }
  Value *bytes =
      count_bytes(k->host->builder, type.scalar, values_of(known), HEDDLE_RT_HEAP_ALIGNMENT);
  return allocate_interleaved(k, type.scalar, sizes, reach, as_host(bytes));
}

Nesting attempt_begin(Kernel *k, bool may_fail, Vars variables) {
  Nesting attempt = {k->builder, .variables = variables};
  if (may_fail) {
    attempt.op = op_begin(k->builder, OP_ATTEMPT, variables_get(k->arena, variables));
    region_begin(k->builder, attempt.op);
    k->lowering->turn = k->lowering->turn ? k->lowering->turn : attempt.op;
  }
  return attempt;
}

// Only at its end is it known whether an outermost attempt takes heap memory, and so is a turn.
bool attempt_next(Kernel *k, Nesting *attempt) {
  if (attempt->passes++ == 0 || !attempt->op) {
    return attempt->passes == 1;
  }
  Lowering *lowering = k->lowering;
  Pointers sites = {0};
  if (lowering->turn == attempt->op) {
    sites = lowering->sites;
    lowering->sites = (Pointers){0};
    lowering->turn = NULL;
  }
  if (sites.count > 0) {
    attempt->op->code = OP_TURN;
    op_add(k->builder->module, attempt->op, LABEL_AT,
           VALUES(lowering->heap->counter.address, lowering->heap->takes_turns));
  }
  Values results = body_end(k->builder, variables_get(k->arena, attempt->variables));
  variables_set(k->arena, attempt->variables, results);
  // A thread that has given its arena back holds no blocks.
  IF (k, sites.count > 0 ? lowering->heap->takes_turns : boolean(k, false)) {
    store_tuple(k, sites, i64(k, 0), values_repeat(k->arena, i64(k, 0), sites.count));
  }
  return false;
}

Value *heap_has_sufficed(Kernel *k) {
  if (!k->lowering->heap) {
    return boolean(k, true);
  }
  Value *wanted = i64(k, 0);
  IF (k, eq(k, lane_id(k), 0), VAR(wanted)) {
    wanted = atomic(k, HEADER_FIELD(k, wanted), "max", wanted);
  }
  return eq(k, shuffle(k, wanted, i32(k, 0)), 0);
}

// Has the runtime keep a copy of an array, from its lowest element to its highest, to put back if
// it repeats the launch.
static void preserve(HostCode *host, HostArray array) {
  Host lowest = i64(host, 0);
  Host count = i64(host, 1);
  for (size_t axis = 0; axis < array.sizes.count; axis++) {
    Host span = mul(host, sub(host, array.sizes.at[axis], 1), array.strides.at[axis]);
    lowest = add(host, lowest, min(host, span, 0));
    count = add(host, count, UNARY(host, OP_ABS, span));
  }
  IF (host, gt(host, product(host, array.sizes), 0)) {
    Pointer first = host_pointer(array);
    Host bytes = mul(host, count, scalar_bytes(array.scalar));
    emit_binary(host->builder, OP_PRESERVE, advance(host, first, lowest).address, bytes.value);
  }
}

void heap_request(Kernel *k) {
  const Lowering *lowering = k->lowering;
  const Heap *heap = lowering->heap;
  INVARIANT(k->arena->trap, lowering->sites.count == 0);
  Hosts needs =
      HOSTS(lowering->workers, heap->likely_bytes, heap->fixed_bytes, heap->varying_bytes);
  Host header = as_host(emit(k->host->builder, OP_HEAP, values_of(needs)));
  pass_late_argument(k, heap->header.address, header);
  for (size_t i = 0; i < lowering->host_accumulators.count; i++) {
    const Accumulator *accumulator = lowering->host_accumulators.at[i];
    if (accumulator_is_idempotent(accumulator->open)) {
      continue;
    }
    for (size_t j = 0; j < op_inputs(accumulator->open).count; j++) {
      preserve(k->host, host_array_of(accumulator->destinations[j]));
    }
  }
}
