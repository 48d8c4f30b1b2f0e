#include "api/jit/digest.h"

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
