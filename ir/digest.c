#include "ir/digest.h"

#include "ir/print.h"
#include "ir/walk.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

Digest digest_bytes(Digest before, Bytes bytes) {
  XXH128_hash_t item = XXH3_128bits(bytes.at, bytes.count);
  const uint64_t pair[] = {before.low, before.high, item.low64, item.high64};
  XXH128_hash_t after = XXH3_128bits(pair, sizeof pair);
  return (Digest){after.low64, after.high64};
}

Digest digest_string(Digest before, const char *string) {
  return digest_bytes(before, (Bytes){string, strlen(string)});
}

Digest digest_number(Digest before, uint64_t number) {
  return digest_bytes(before, (Bytes){&number, sizeof number});
}

static void add_location(Digest *digest, Location location) {
  *digest = digest_string(*digest, location.file ? location.file : "");
  *digest = digest_number(*digest, (uint64_t)location.line << 32 | location.column);
}

static bool add_op_location(Op *op, void *digest) {
  add_location(digest, op->attributes.location);
  return false;
}

Digest digest_module(Digest before, const Module *module, Arena *scratch) {
  Text text = {.arena = scratch};
  print_module(&text, module);
  Digest digest = digest_bytes(before, (Bytes){text.bytes, text.length});
  for (size_t i = 0; i < module->functions.count; i++) {
    const Function *function = module->functions.at[i];
    add_location(&digest, function->attributes.location);
    walk_region(function->body, add_op_location, &digest);
  }
  return digest;
}

// A function, as bytes in which each value is the number that it got when it was first met.
typedef struct {
  Text bytes;
  Map numbers;
  Map *callees;
} Structure;

static void write_number(Structure *structure, uint64_t number) {
  text_append_bytes(&structure->bytes, (const char *)&number, sizeof number);
}

static void write_text(Structure *structure, const char *text, size_t length) {
  write_number(structure, length);
  text_append_bytes(&structure->bytes, text, length);
}

static void write_optional_string(Structure *structure, const char *string) {
  write_text(structure, string ? string : "", string ? strlen(string) : 0);
}

static void write_values(Structure *structure, Values values);

static void write_value(Structure *structure, const Value *value) {
  uintptr_t known = (uintptr_t)map_get(&structure->numbers, value);
  write_number(structure, known);
  if (known) {
    return;
  }
  map_put(&structure->numbers, value, (void *)(structure->numbers.count + 1));
  write_number(structure, value->kind << 8 | value->type.scalar);
  write_number(structure, value->bits);
  write_values(structure, value->type.sizes);
  if (value->kind == VALUE_STRING) {
    write_text(structure, value->name, value->bits);
  }
}

static void write_values(Structure *structure, Values values) {
  write_number(structure, values.count);
  for (size_t i = 0; i < values.count; i++) {
    write_value(structure, values.at[i]);
  }
}

static void write_callee(Structure *structure, const Function *callee) {
  Digest *digest = map_get(structure->callees, callee);
  if (!digest) {
    digest = ARENA_NEW(structure->callees->arena, Digest);
    *digest = digest_function((Digest){0}, callee, structure->callees, structure->bytes.arena);
    map_put(structure->callees, callee, digest);
  }
  write_text(structure, (const char *)digest, sizeof *digest);
}

static void write_region(Structure *structure, const Region *region);

static void write_op(Structure *structure, const Op *op) {
  write_number(structure, op->code);
  // The two flags that are left out say nothing about what the op does.
  write_number(structure, op->attributes.flags & ~(unsigned)(FLAG_LOCATED | FLAG_PROVED));
  write_optional_string(structure, op->attributes.hints);
  // Above the kernel level, any op may yet be lowered to a check.
  if (op_is_guard(op) || op->parent->function->level != LEVEL_KERNEL) {
    Location location = op->attributes.location;
    write_optional_string(structure, location.file);
    write_number(structure, (uint64_t)location.line << 32 | location.column);
  }
  write_text(structure, (const char *)op->group_ends, sizeof op->group_ends);
  write_values(structure, op->operands);
  write_values(structure, op->guards);
  if (op->callee) {
    write_callee(structure, op->callee);
  }
  write_number(structure, op->regions.count);
  for (size_t i = 0; i < op->regions.count; i++) {
    write_region(structure, op->regions.at[i]);
  }
  write_values(structure, op->results);
  write_values(structure, op->token ? VALUES(op->token) : NO_VALUES);
}

static void write_region(Structure *structure, const Region *region) {
  write_values(structure, region->parameters);
  FOR_EACH_OP (op, region) {
    write_op(structure, op);
  }
  write_number(structure, opcode_count()); // Marks the end, since no op has this code.
  write_values(structure, region->yields);
}

Digest digest_function(Digest before, const Function *function, Map *callees, Arena *scratch) {
  Structure structure = {.bytes.arena = scratch, .numbers.arena = scratch, .callees = callees};
  write_number(&structure, function->threads);
  write_region(&structure, function->body);
  return digest_bytes(before, (Bytes){structure.bytes.bytes, structure.bytes.length});
}
