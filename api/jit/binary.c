// The encoding is a magic string and then the fields, sealed. Saved programs hold it.
#include "api/jit/binary.h"

#include "api/jit/codec.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

static const char MAGIC[] = "\177heddle";

enum {
  ENCODING_VERSION = 1
};

static const char *host_kind(Arena *arena) {
  struct utsname host;
  return uname(&host) == 0 ? arena_format(arena, "%s %s", host.machine, host.sysname) : "";
}

static void write_site(Text *text, const heddle_rt_site *site) {
  encode_location(text, (Location){site->file, site->line, site->column});
  encode_bytes(text, (Bytes){site->value_types, site->value_count});
  for (uint32_t i = 0; i <= site->value_count; i++) {
    encode_string(text, site->text[i]);
  }
}

static void write_tables(Text *text, const heddle_rt_tables *tables) {
  encode_number(text, tables->kernel_count);
  for (uint32_t i = 0; i < tables->kernel_count; i++) {
    encode_string(text, tables->kernels[i].name);
    encode_number(text, tables->kernels[i].threads);
    encode_number(text, tables->kernels[i].can_fail);
  }
  encode_number(text, tables->most_site_values);
  encode_number(text, tables->site_count);
  for (uint32_t i = 0; i < tables->site_count; i++) {
    write_site(text, &tables->sites[i]);
  }
  encode_number(text, tables->tuning_count);
  for (uint32_t i = 0; i < tables->tuning_count; i++) {
    encode_string(text, tables->tuning_names[i]);
  }
}

static void write_host(Text *text, const HostObject *host) {
  encode_bytes(text, host->file);
  encode_number(text, host->entry_count);
  for (size_t i = 0; i < host->entry_count; i++) {
    encode_string(text, host->entries[i].name);
    encode_string(text, host->entries[i].symbol);
  }
}

Bytes binary_encode(Arena *arena, const Binary *binary) {
  Text text = {.arena = arena};
  text_append_bytes(&text, MAGIC, sizeof MAGIC);
  encode_number(&text, ENCODING_VERSION);
  encode_number(&text, HEDDLE_ABI_VERSION);
  encode_string(&text, host_kind(arena));
  encode_number(&text, binary->architecture);
  write_tables(&text, &binary->tables);
  write_host(&text, &binary->host);
  for (uint32_t i = 0; i < binary->tables.kernel_count; i++) {
    encode_string(&text, binary->ptx[i]);
  }
  encode_bytes(&text, binary->attachment);
  return seal(&text);
}

static const char **read_strings(Decoder *decoder, size_t count) {
  const char **strings = ARENA_ARRAY(decoder->arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    strings[i] = decode_string(decoder);
  }
  return strings;
}

static void read_site(Decoder *decoder, heddle_rt_site *site) {
  Location location = decode_location(decoder);
  *site = (heddle_rt_site){location.file, location.line, .column = location.column};
  Bytes types = decode_bytes(decoder);
  site->value_count = (uint32_t)types.count;
  site->value_types = types.at;
  site->text = read_strings(decoder, types.count + 1);
}

static void read_tables(Decoder *decoder, heddle_rt_tables *tables) {
  tables->kernel_count = decode_count(decoder);
  heddle_rt_kernel *kernels = ARENA_ARRAY(decoder->arena, heddle_rt_kernel, tables->kernel_count);
  for (uint32_t i = 0; i < tables->kernel_count; i++) {
    kernels[i].name = decode_string(decoder);
    kernels[i].threads = (uint32_t)decode_number(decoder);
    kernels[i].can_fail = (uint32_t)decode_number(decoder);
  }
  tables->kernels = kernels;
  tables->most_site_values = (uint32_t)decode_number(decoder);
  tables->site_count = decode_count(decoder);
  heddle_rt_site *sites = ARENA_ARRAY(decoder->arena, heddle_rt_site, tables->site_count);
  for (uint32_t i = 0; i < tables->site_count; i++) {
    read_site(decoder, &sites[i]);
  }
  tables->sites = sites;
  tables->tuning_count = decode_count(decoder);
  tables->tuning_names = read_strings(decoder, tables->tuning_count);
}

static void read_host(Decoder *decoder, HostObject *host) {
  host->file = decode_bytes(decoder);
  host->entry_count = decode_count(decoder);
  HostEntry *entries = ARENA_ARRAY(decoder->arena, HostEntry, host->entry_count);
  for (size_t i = 0; i < host->entry_count; i++) {
    entries[i].name = decode_string(decoder);
    entries[i].symbol = decode_string(decoder);
  }
  host->entries = entries;
}

// Gives a decoder of what lies between the magic string and the checksum.
static Decoder open_envelope(Arena *arena, Bytes encoded) {
  if (encoded.count < sizeof MAGIC || memcmp(encoded.at, MAGIC, sizeof MAGIC) != 0) {
    trap_raise(arena->trap, STATUS_REJECTED, NOWHERE, "this is not code that heddle has compiled");
  }
  Decoder decoder = {arena, "the compiled code", encoded.at, encoded.count};
  unseal(&decoder);
  decoder_take(&decoder, sizeof MAGIC);
  return decoder;
}

static void read_versions(Decoder *decoder) {
  Trap *trap = decoder->arena->trap;
  uint64_t encoding = decode_number(decoder);
  uint64_t abi = decode_number(decoder);
  if (encoding != ENCODING_VERSION || abi != HEDDLE_ABI_VERSION) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE,
               "the compiled code has format %" PRIu64 ".%" PRIu64
               ", and this heddle reads %d.%d; compile it again",
               encoding, abi, ENCODING_VERSION, HEDDLE_ABI_VERSION);
  }
  const char *wanted = decode_string(decoder);
  const char *actual = host_kind(decoder->arena);
  if (strcmp(wanted, actual) != 0) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE, "the compiled code is for %s, and this is %s",
               wanted, actual);
  }
}

Binary binary_decode(Arena *arena, Bytes encoded) {
  Decoder decoder = open_envelope(arena, encoded);
  read_versions(&decoder);
  Binary binary = {.architecture = (unsigned)decode_number(&decoder)};
  read_tables(&decoder, &binary.tables);
  read_host(&decoder, &binary.host);
  binary.ptx = ARENA_ARRAY(arena, const char *, binary.tables.kernel_count);
  for (uint32_t i = 0; i < binary.tables.kernel_count; i++) {
    binary.ptx[i] = decode_optional_string(&decoder);
  }
  binary.attachment = decode_bytes(&decoder);
  require_intact(&decoder, decoder.left == 0);
  return binary;
}
