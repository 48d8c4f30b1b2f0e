// The encoding is a magic string, then fields, then a digest of both. A number is 8 bytes in the
// host's order, and a string is its length and its bytes.
#include "api/jit/binary.h"

#include "ir/digest.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

static const char MAGIC[] = "\177heddle";
static const uint64_t NO_STRING = UINT64_MAX;

enum {
  ENCODING_VERSION = 1
};

static const char *host_kind(Arena *arena) {
  struct utsname host;
  return uname(&host) == 0 ? arena_format(arena, "%s %s", host.machine, host.sysname) : "";
}

static void write_number(Text *text, uint64_t number) {
  text_append_bytes(text, (const char *)&number, sizeof number);
}

static void write_bytes(Text *text, Bytes bytes) {
  write_number(text, bytes.count);
  text_append_bytes(text, bytes.count > 0 ? bytes.at : "", bytes.count);
}

static void write_string(Text *text, const char *string) {
  if (string) {
    write_bytes(text, (Bytes){string, strlen(string)});
  } else {
    write_number(text, NO_STRING);
  }
}

static void write_site(Text *text, const heddle_rt_site *site) {
  write_string(text, site->file);
  write_number(text, site->line);
  write_number(text, site->column);
  write_bytes(text, (Bytes){site->value_types, site->value_count});
  for (uint32_t i = 0; i <= site->value_count; i++) {
    write_string(text, site->text[i]);
  }
}

static void write_tables(Text *text, const heddle_rt_tables *tables) {
  write_number(text, tables->kernel_count);
  for (uint32_t i = 0; i < tables->kernel_count; i++) {
    write_string(text, tables->kernels[i].name);
    write_number(text, tables->kernels[i].threads);
    write_number(text, tables->kernels[i].can_fail);
  }
  write_number(text, tables->most_site_values);
  write_number(text, tables->site_count);
  for (uint32_t i = 0; i < tables->site_count; i++) {
    write_site(text, &tables->sites[i]);
  }
  write_number(text, tables->tuning_count);
  for (uint32_t i = 0; i < tables->tuning_count; i++) {
    write_string(text, tables->tuning_names[i]);
  }
}

static void write_host(Text *text, const HostObject *host) {
  write_bytes(text, host->file);
  write_number(text, host->entry_count);
  for (size_t i = 0; i < host->entry_count; i++) {
    write_string(text, host->entries[i].name);
    write_string(text, host->entries[i].symbol);
  }
}

Bytes binary_encode(Arena *arena, const Binary *binary) {
  Text text = {.arena = arena};
  text_append_bytes(&text, MAGIC, sizeof MAGIC);
  write_number(&text, ENCODING_VERSION);
  write_number(&text, HEDDLE_ABI_VERSION);
  write_string(&text, host_kind(arena));
  write_number(&text, binary->architecture);
  write_tables(&text, &binary->tables);
  write_host(&text, &binary->host);
  for (uint32_t i = 0; i < binary->tables.kernel_count; i++) {
    write_string(&text, binary->ptx[i]);
  }
  write_bytes(&text, binary->attachment);
  Digest checksum = digest_bytes((Digest){0}, (Bytes){text.bytes, text.length});
  text_append_bytes(&text, (const char *)&checksum, sizeof checksum);
  return (Bytes){text.bytes, text.length};
}

typedef struct {
  Arena *arena;
  const char *at;
  size_t left;
} Decoder;

static void require_intact(const Decoder *decoder, bool is_intact) {
  if (!is_intact) {
    trap_raise(decoder->arena->trap, STATUS_REJECTED, NOWHERE,
               "the compiled code is damaged or cut short");
  }
}

static const char *take(Decoder *decoder, uint64_t count) {
  require_intact(decoder, count <= decoder->left);
  const char *taken = decoder->at;
  decoder->at += count;
  decoder->left -= count;
  return taken;
}

static uint64_t read_number(Decoder *decoder) {
  uint64_t number = 0;
  memcpy(&number, take(decoder, sizeof number), sizeof number);
  return number;
}

// Every item takes some bytes, which bounds what a wrong count can make us allocate.
static uint32_t read_count(Decoder *decoder) {
  uint64_t count = read_number(decoder);
  require_intact(decoder, count <= decoder->left && count < UINT32_MAX);
  return (uint32_t)count;
}

static Bytes read_bytes(Decoder *decoder) {
  uint64_t count = read_number(decoder);
  return (Bytes){arena_string(decoder->arena, take(decoder, count), count), count};
}

static const char *read_string(Decoder *decoder) {
  return read_bytes(decoder).at;
}

static const char *read_optional_string(Decoder *decoder) {
  Decoder ahead = *decoder;
  if (read_number(&ahead) != NO_STRING) {
    return read_string(decoder);
  }
  *decoder = ahead;
  return NULL;
}

static const char **read_strings(Decoder *decoder, size_t count) {
  const char **strings = ARENA_ARRAY(decoder->arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    strings[i] = read_string(decoder);
  }
  return strings;
}

static void read_site(Decoder *decoder, heddle_rt_site *site) {
  site->file = read_optional_string(decoder);
  site->line = (uint32_t)read_number(decoder);
  site->column = (uint32_t)read_number(decoder);
  Bytes types = read_bytes(decoder);
  site->value_count = (uint32_t)types.count;
  site->value_types = types.at;
  site->text = read_strings(decoder, types.count + 1);
}

static void read_tables(Decoder *decoder, heddle_rt_tables *tables) {
  tables->kernel_count = read_count(decoder);
  heddle_rt_kernel *kernels = ARENA_ARRAY(decoder->arena, heddle_rt_kernel, tables->kernel_count);
  for (uint32_t i = 0; i < tables->kernel_count; i++) {
    kernels[i].name = read_string(decoder);
    kernels[i].threads = (uint32_t)read_number(decoder);
    kernels[i].can_fail = (uint32_t)read_number(decoder);
  }
  tables->kernels = kernels;
  tables->most_site_values = (uint32_t)read_number(decoder);
  tables->site_count = read_count(decoder);
  heddle_rt_site *sites = ARENA_ARRAY(decoder->arena, heddle_rt_site, tables->site_count);
  for (uint32_t i = 0; i < tables->site_count; i++) {
    read_site(decoder, &sites[i]);
  }
  tables->sites = sites;
  tables->tuning_count = read_count(decoder);
  tables->tuning_names = read_strings(decoder, tables->tuning_count);
}

static void read_host(Decoder *decoder, HostObject *host) {
  host->file = read_bytes(decoder);
  host->entry_count = read_count(decoder);
  HostEntry *entries = ARENA_ARRAY(decoder->arena, HostEntry, host->entry_count);
  for (size_t i = 0; i < host->entry_count; i++) {
    entries[i].name = read_string(decoder);
    entries[i].symbol = read_string(decoder);
  }
  host->entries = entries;
}

// Gives a decoder of what lies between the magic string and the checksum.
static Decoder open_envelope(Arena *arena, Bytes encoded) {
  if (encoded.count < sizeof MAGIC || memcmp(encoded.at, MAGIC, sizeof MAGIC) != 0) {
    trap_raise(arena->trap, STATUS_REJECTED, NOWHERE, "this is not code that heddle has compiled");
  }
  Decoder decoder = {arena, encoded.at, encoded.count};
  Digest checksum;
  require_intact(&decoder, encoded.count >= sizeof MAGIC + sizeof checksum);
  decoder.left -= sizeof checksum;
  memcpy(&checksum, decoder.at + decoder.left, sizeof checksum);
  Digest actual = digest_bytes((Digest){0}, (Bytes){decoder.at, decoder.left});
  require_intact(&decoder, digest_equal(checksum, actual));
  take(&decoder, sizeof MAGIC);
  return decoder;
}

static void read_versions(Decoder *decoder) {
  Trap *trap = decoder->arena->trap;
  uint64_t encoding = read_number(decoder);
  uint64_t abi = read_number(decoder);
  if (encoding != ENCODING_VERSION || abi != HEDDLE_ABI_VERSION) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE,
               "the compiled code has format %" PRIu64 ".%" PRIu64
               ", and this heddle reads %d.%d; compile it again",
               encoding, abi, ENCODING_VERSION, HEDDLE_ABI_VERSION);
  }
  const char *wanted = read_string(decoder);
  const char *actual = host_kind(decoder->arena);
  if (strcmp(wanted, actual) != 0) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE, "the compiled code is for %s, and this is %s",
               wanted, actual);
  }
}

Binary binary_decode(Arena *arena, Bytes encoded) {
  Decoder decoder = open_envelope(arena, encoded);
  read_versions(&decoder);
  Binary binary = {.architecture = (unsigned)read_number(&decoder)};
  read_tables(&decoder, &binary.tables);
  read_host(&decoder, &binary.host);
  binary.ptx = ARENA_ARRAY(arena, const char *, binary.tables.kernel_count);
  for (uint32_t i = 0; i < binary.tables.kernel_count; i++) {
    binary.ptx[i] = read_optional_string(&decoder);
  }
  binary.attachment = read_bytes(&decoder);
  require_intact(&decoder, decoder.left == 0);
  return binary;
}
