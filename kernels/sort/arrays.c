#include "kernels/sort/algorithms.h"

Host row_length(const SortLaunch *sort) {
  return hosts_last(sort->keys.sizes);
}

SortSizes sizes_of_sort(const SortLaunch *sort) {
  SortSizes sizes = {sort->keys.scalar, .rows = sort->rows.value, .length = row_length(sort).value,
                     .kept = sort->kept.value};
  for (size_t i = 1; i < sort->results.count; i++) {
    sizes.value_bytes += scalar_bytes(sort->results.at[i].scalar);
  }
  return sizes;
}

SortRow row_at(Kernel *k, const SortLaunch *sort, Value *number, Value *start) {
  return (SortRow){number, indices_at(k, hosts_leading(sort->keys.sizes), number), start};
}

Value *read_element(Kernel *k, HostArray array, SortRow row, Value *position) {
  Value *last = add(k, row.start, i64(k, position));
  Values indices = values_concat(k->arena, row.indices, VALUES(last));
  Pointer element = array_element(k->builder, imported_array(k, array), indices);
  element.is_read_only = true;
  return load(k, element, 0);
}

// The element that an entry was made from. Zeros share a key, as do NaNs, so those are read again.
static Value *entry_element(Kernel *k, const SortLaunch *sort, SortRow row, Values entry) {
  Value *decoded =
      emit_key_element(k->builder, sort->op->code, entry_key(k, entry), sort->keys.scalar);
  Value *element = NULL;
  IF (k, emit_key_is_unique(k->builder, decoded), VAR(element)) {
    element = decoded;
  } else {
    element = read_element(k, sort->keys, row, entry_position(k, entry));
  }
  return element;
}

void write_results(Kernel *k, const SortLaunch *sort, SortRow row, Values entry, Value *index) {
  Value *position = entry_position(k, entry);
  Values tuple = values_copy(k->arena, VALUES(entry_element(k, sort, row, entry)));
  if (sort->op->code == OP_TOPK) {
    Value *origin = add(k, row.start, i64(k, position));
    if (sort->origins) {
      Pointer origins = imported_pointer(k, *sort->origins);
      origin = load(k, origins, add(k, mul(k, row.number, row_length(sort)), origin));
    }
    VECTOR_PUSH(k->arena, &tuple, origin);
  }
  for (size_t i = tuple.count; i < sort->results.count; i++) {
    HostArray values = lowered_array(k->host, sort->op->operands.at[i]);
    VECTOR_PUSH(k->arena, &tuple, read_element(k, values, row, position));
  }
  store_tuple(k, imported_pointers(k, sort->results), index, tuple);
}
