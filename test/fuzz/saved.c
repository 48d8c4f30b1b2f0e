// The encoding of cache entries and saved programs. The input is given a right checksum, or nothing
// behind that would be reached. It is not loaded, since that would link its native code.
#include "fuzz.h"

#include "api/jit/binary.h"
#include "ir/digest.h"

#include <string.h>

typedef struct {
  Arena arena;
  Bytes input;
} Trial;

static void decode(void *data) {
  Trial *trial = data;
  Digest checksum = digest_bytes((Digest){0}, trial->input);
  size_t count = trial->input.count + sizeof checksum;
  char *sealed = ARENA_ARRAY(&trial->arena, char, count);
  memcpy(sealed, trial->input.at, trial->input.count);
  memcpy(sealed + trial->input.count, &checksum, sizeof checksum);
  Binary binary = binary_decode(&trial->arena, (Bytes){sealed, count});
  // This reads all that was decoded.
  Bytes encoded = binary_encode(&trial->arena, &binary);
  require(encoded.count <= count, "decoding invents nothing", "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Trap trap = {0};
  Trial trial = {.arena.trap = &trap, .input = {data, size}};
  Status status = trap_run(&trap, decode, &trial);
  require(status == STATUS_OK || status == STATUS_REJECTED, "it is read or refused", trap.message);
  arena_free(&trial.arena);
  return 0;
}
