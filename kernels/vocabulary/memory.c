#include "kernels/vocabulary/memory.h"

#include "kernels/vocabulary/array.h"

Value *emit_typed(Builder *builder, Opcode code, Values inputs, Scalar scalar) {
  return emit_with(builder, code, inputs, LABEL_TYPE, VALUES(module_type(builder->module, scalar)));
}

Pointer pointer_advance(Builder *builder, Pointer p, Value *index) {
  if (!value_is_integer(index, 0)) {
    p.address = emit_typed(builder, OP_OFFSET, VALUES(p.address, index), p.scalar);
  }
  return p;
}

Values pointer_load(Builder *builder, Pointer p, size_t count) {
  Op *op = op_begin(builder, OP_LOAD, VALUES(p.address));
  op->attributes.flags |= p.is_read_only ? FLAG_READ_ONLY : 0;
  op_add(builder->module, op, LABEL_TYPE, VALUES(module_type(builder->module, p.scalar)));
  if (count > 1) {
    op_add(builder->module, op, LABEL_COUNT, VALUES(i64(builder, count)));
  }
  return op_end(builder, op);
}

void pointer_store(Builder *builder, Pointer p, Values values) {
  emit_with(builder, OP_STORE, VALUES(p.address), LABEL_VALUES, values);
}

Pointer pointer_as(Pointer p, Scalar scalar) {
  p.scalar = scalar;
  return p;
}

Value *atomic(Kernel *k, Pointer p, const char *kind, Value *value) {
  Op *op = op_begin(k->builder, OP_ATOMIC, VALUES(p.address));
  op_add(k->builder->module, op, LABEL_KIND, VALUES(literal_string(k->builder, kind)));
  op_add(k->builder->module, op, LABEL_VALUE, VALUES(value));
  return op_end(k->builder, op).at[0];
}

Host host_read(HostCode *host, Pointer p) {
  return as_host(emit_typed(host->builder, OP_READ, VALUES(p.address), p.scalar));
}

void host_write(HostCode *host, Pointer p, Host value) {
  emit_with(host->builder, OP_WRITE, VALUES(p.address), LABEL_VALUE, VALUES(value.value));
}

Pointers pointers_slice(Pointers pointers, size_t start, size_t count) {
  return (Pointers){count > 0 ? pointers.at + start : NULL, count, 0};
}

Pointers advance_all(Kernel *k, Pointers pointers, Value *index) {
  Pointers moved = {0};
  for (size_t i = 0; i < pointers.count; i++) {
    VECTOR_PUSH(k->arena, &moved, advance(k, pointers.at[i], index));
  }
  return moved;
}

Values load_tuple(Kernel *k, Pointers pointers, Value *index) {
  return load_tuples(k, pointers, index, 1)[0];
}

void store_tuple(Kernel *k, Pointers pointers, Value *index, Values tuple) {
  size_t count = tuple.count < pointers.count ? tuple.count : pointers.count;
  store_tuples(k, pointers_slice(pointers, 0, count), index, &tuple, 1);
}

// The most elements of one access, such that `count` is a whole number of accesses.
static size_t access_width(Pointer p, size_t count) {
  size_t width = VECTOR_BYTES / scalar_bytes(p.scalar);
  while (count % width != 0) {
    width /= 2;
  }
  return width;
}

Values *load_tuples(Kernel *k, Pointers pointers, Value *index, size_t count) {
  Values *tuples = ARENA_ARRAY(k->arena, Values, count);
  for (size_t i = 0; i < pointers.count; i++) {
    Pointer first = advance(k, pointers.at[i], index);
    size_t width = access_width(first, count);
    for (size_t item = 0; item < count; item += width) {
      Values vector = load_vector(k, first, i32(k, item), width);
      for (size_t j = 0; j < width; j++) {
        VECTOR_PUSH(k->arena, &tuples[item + j], vector.at[j]);
      }
    }
  }
  return tuples;
}

void store_tuples(Kernel *k, Pointers pointers, Value *index, const Values *tuples, size_t count) {
  for (size_t i = 0; i < pointers.count; i++) {
    Pointer first = advance(k, pointers.at[i], index);
    size_t width = access_width(first, count);
    for (size_t item = 0; item < count; item += width) {
      Values vector = NO_VALUES;
      for (size_t j = 0; j < width; j++) {
        VECTOR_PUSH(k->arena, &vector, tuples[item + j].at[i]);
      }
      store_vector(k, first, i32(k, item), vector);
    }
  }
}

size_t vector_width(Values like) {
  size_t width = VECTOR_BYTES;
  for (size_t i = 0; i < like.count; i++) {
    size_t fitting = VECTOR_BYTES / scalar_bytes(like.at[i]->type.scalar);
    width = fitting < width ? fitting : width;
  }
  return width;
}

Pointer shared_array(Kernel *k, Scalar scalar, size_t count) {
  return (Pointer){UNARY(k, OP_SHARED, count * scalar_bytes(scalar)), .scalar = scalar};
}

Pointers shared_tuples(Kernel *k, Values like, size_t count) {
  Pointers pointers = {0};
  for (size_t i = 0; i < like.count; i++) {
    VECTOR_PUSH(k->arena, &pointers, shared_array(k, like.at[i]->type.scalar, count));
  }
  return pointers;
}

Pointer dynamic_shared(Kernel *k, Scalar scalar, Host bytes) {
  Pointer memory = {emit(k->builder, OP_DYNAMIC_SHARED, NO_VALUES), .scalar = SCALAR_U8};
  memory = advance(k, memory, k->shared_bytes);
  k->shared_bytes = add(k->host, k->shared_bytes, bytes);
  return pointer_as(memory, scalar);
}

Pointers temporary_tuples(Kernel *k, Values like, Host count) {
  HostArrays arrays = host_allocate_tuples(k->host, like, count);
  for (size_t i = 0; i < arrays.count; i++) {
    VECTOR_PUSH(k->arena, &k->temporaries, arrays.at[i].buffer.value);
  }
  return imported_pointers(k, arrays);
}

// A launch has one run of counters, whose length is known only once the kernel is complete.
Pointer zeroed_counters(Kernel *k, Host count) {
  k->counters = k->counters ? k->counters : late_parameter(k);
  Pointer counters = {k->counters, .scalar = SCALAR_U32};
  counters = advance(k, counters, k->counter_count);
  k->counter_count = add(k->host, k->counter_count, count);
  return counters;
}

Pointers local_tuple(Kernel *k, Values initial) {
  Pointers variables = {0};
  for (size_t i = 0; i < initial.count; i++) {
    Pointer variable = {UNARY(k, OP_LOCAL, sizeof(uint64_t)), .scalar = initial.at[i]->type.scalar};
    store(k, variable, 0, initial.at[i]);
    VECTOR_PUSH(k->arena, &variables, variable);
  }
  return variables;
}
