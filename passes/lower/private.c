// Where a thread keeps the arrays that it makes: in registers if they are small and fixed, in
// global scratch that is sized before the launch if the host knows their size, and otherwise on a
// heap. Each place in the code has its own storage, which it reuses, so nothing is ever freed.
#include "passes/lower/lower.h"

enum {
  HEAP_ALIGNMENT = 16,
  DEFAULT_HEAP_BYTES = 256 << 20,
  // Far more than any heap holds, and few enough that no count of bytes overflows.
  MOST_HEAP_ELEMENTS_LOG2 = 40,
};

// Neighbouring threads' elements are neighbours, so that accesses in step coalesce.
static Array allocate_interleaved(Kernel *kernel, Type type, Values sizes, Values known) {
  Builder *host = kernel->host->builder;
  Builder *builder = kernel->device->builder;
  Values host_sizes = values_copy(kernel->host->arena, VALUES(kernel->workers));
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    // An unchecked size may be negative in code that never runs.
    Value *size = emit_immediate(host, OP_MAX, known.at[axis], 1);
    VECTOR_PUSH(kernel->host->arena, &host_sizes, size);
  }
  Value *scratch = kernel_allocate(kernel, type.scalar, host_sizes);
  Value *address = emit_offset(builder, scratch, kernel_global_thread(kernel), type.scalar);
  return array_packed(builder, type.scalar, address, sizes, kernel_import(kernel, kernel->workers));
}

// The heap starts with the count of bytes taken from it.
static void require_heap(Kernel *kernel) {
  if (kernel->heap) {
    return;
  }
  Builder *host = kernel->host->builder;
  Value *bytes = emit_tuning(host, "heap_bytes", literal_i64(host, DEFAULT_HEAP_BYTES));
  bytes = emit_immediate(host, OP_MAX, bytes, HEAP_ALIGNMENT);
  kernel->heap = kernel_allocate(kernel, SCALAR_U8, VALUES(bytes));
  kernel->heap_bytes = kernel_import(kernel, bytes);
  emit_with(host, OP_WRITE, VALUES(kernel->arguments.at[kernel->heap->position]), LABEL_VALUE,
            VALUES(literal_i64(host, HEAP_ALIGNMENT)));
}

// A variable of the thread that starts at 0, wherever it is first used.
static Value *thread_variable(Kernel *kernel) {
  Builder prologue = builder_at_start(kernel->device->builder);
  Value *variable = emit_unary(&prologue, OP_LOCAL, literal_i64(&prologue, sizeof(int64_t)));
  emit_store(&prologue, variable, VALUES(literal_i64(&prologue, 0)));
  return variable;
}

// Returns where in the heap the bytes start.
static Value *take_from_heap(Kernel *kernel, Value *bytes, Value *needed) {
  Builder *builder = kernel->device->builder;
  Value *start = emit_atomic(builder, kernel->heap, "add", bytes);
  // Refused requests still count, and enough of them wrap the count round.
  Value *room = emit_sub(builder, kernel->heap_bytes, start);
  Value *fits = emit_binary(builder, OP_LE, bytes, room);
  fits = emit_and(builder, fits, emit_in_range(builder, start, kernel->heap_bytes));
  emit_check(builder, fits,
             VALUES(literal_string(builder, "out of device heap: a thread asked for "), needed,
                    literal_string(builder, " bytes, and the heap has "), kernel->heap_bytes,
                    literal_string(builder, " in all; raise the tuning value heap_bytes")));
  return start;
}

// A place that outgrows its block takes one at least twice as large, which bounds the waste.
static Value *allocate_on_heap(Kernel *kernel, Scalar scalar, Values sizes) {
  Builder *builder = kernel->device->builder;
  require_heap(kernel);
  Value *start = thread_variable(kernel);
  Value *capacity = thread_variable(kernel);
  Value *count = emit_immediate(builder, OP_MAX, emit_product(builder, sizes), 1);
  count = emit_immediate(builder, OP_MIN, count, INT64_C(1) << MOST_HEAP_ELEMENTS_LOG2);
  Value *needed = emit_immediate(builder, OP_MUL, count, (int64_t)scalar_bytes(scalar));
  Value *held = emit_load(builder, capacity, SCALAR_I64);

  Op *growth = if_begin(builder, emit_binary(builder, OP_GT, needed, held));
  Value *bytes = emit_binary(builder, OP_MAX, needed, emit_add(builder, held, held));
  bytes = emit_immediate(builder, OP_ADD, bytes, HEAP_ALIGNMENT - 1);
  bytes = emit_immediate(builder, OP_AND, bytes, -HEAP_ALIGNMENT);
  emit_store(builder, start, VALUES(take_from_heap(kernel, bytes, needed)));
  emit_store(builder, capacity, VALUES(bytes));
  if_end_void(builder, growth);
  return emit_offset(builder, kernel->heap, emit_load(builder, start, SCALAR_I64), SCALAR_U8);
}

Array private_allocate(Lowering *device, const Value *like, Values sizes) {
  Builder *builder = device->builder;
  Type type = like->type;
  Value *one = literal_i64(builder, 1);
  if (fits_registers(type)) {
    int64_t bytes = (register_count(type) + 1) * (int64_t)scalar_bytes(type.scalar);
    Value *address = emit_unary(builder, OP_LOCAL, literal_i64(builder, bytes));
    return array_packed(builder, type.scalar, address, type.sizes, one);
  }
  Values known = NO_VALUES;
  if (find_on_host(device->kernel, type.sizes, &known)) {
    return allocate_interleaved(device->kernel, type, sizes, known);
  }
  pass_remark(device->pass, REMARK_MISSED, builder->attributes.location,
              "this array is on the device heap, since its size is known only in the thread");
  Value *address = allocate_on_heap(device->kernel, type.scalar, sizes);
  return array_packed(builder, type.scalar, address, sizes, one);
}
