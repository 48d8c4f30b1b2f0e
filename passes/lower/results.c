// The arrays that a segmented op gives.
#include "passes/lower/lower.h"

// A scalar result gets an array with no axes, which its op reads once the kernel has run.
void allocate_results(Lowering *host, Values results) {
  for (size_t i = 0; i < results.count; i++) {
    Value *result = results.at[i];
    Values sizes = lowered_all(host, result->type.sizes);
    // The rows of an empty array may have any size, even one that no check has seen.
    for (size_t axis = result->op->regions.at[0]->parameters.count; axis < sizes.count; axis++) {
      sizes.at[axis] = emit_immediate(host->builder, OP_MAX, sizes.at[axis], 0);
    }
    bind_array(host, result, host_allocate(host, result->type.scalar, sizes));
  }
}

void store_result(Kernel *kernel, const Value *result, Value *position, Value *row) {
  Lowering *device = kernel->device;
  Builder *builder = device->builder;
  Array whole = lowered_array(kernel->host, result);
  Value *address = kernel_import(kernel, whole.address);
  Values row_sizes =
      kernel_import_all(kernel, values_drop(whole.sizes, whole.sizes.count - value_rank(row)));
  Value *first = emit_mul(builder, position, emit_product(builder, row_sizes));
  address = emit_offset(builder, address, first, whole.scalar);
  if (value_is_array(row)) {
    Array target = array_packed(builder, whole.scalar, address, row_sizes, literal_i64(builder, 1));
    thread_copy(device, target, lowered_array(device, row));
  } else {
    emit_store(builder, address, VALUES(lowered(device, row)));
  }
}
