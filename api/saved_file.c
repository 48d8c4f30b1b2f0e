// A file is a list of strings that each end in a 0, then the code, then a digest of both. The
// strings are the magic one, the format's version, the description, the launch-time values and the
// source. The description is the settings, and then each entry's name, parameters and results. None
// of this depends on how code is encoded, so a release that cannot read the code still finds the
// source.
//
// A file of format 1 is the code alone, with the description as its attachment.
#include "api/saved_file.h"

#include "api/jit/binary.h"
#include "ir/digest.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\177heddle program";

enum {
  FORMAT_VERSION = 2
};

static void write_string(Text *text, const char *string) {
  text_append_bytes(text, string, strlen(string) + 1);
}

static void write_number(Text *text, size_t number) {
  write_string(text, arena_format(text->arena, "%zu", number));
}

static void write_binders(Text *text, const heddle_binder *binders, size_t count) {
  write_number(text, count);
  for (size_t i = 0; i < count; i++) {
    write_string(text, binders[i].declaration);
    write_number(text, binders[i].scalar);
    write_number(text, binders[i].rank);
  }
}

static void write_description(Text *text, const SavedProgram *saved) {
  write_string(text, saved->settings);
  write_number(text, saved->entry_count);
  for (size_t i = 0; i < saved->entry_count; i++) {
    const heddle_entry *entry = &saved->entries[i];
    write_string(text, entry->name);
    write_binders(text, entry->parameters, entry->parameter_count);
    write_binders(text, entry->results, entry->result_count);
  }
}

Bytes saved_file_encode(Arena *arena, const SavedProgram *saved) {
  Text text = {.arena = arena};
  write_string(&text, MAGIC);
  write_number(&text, FORMAT_VERSION);
  write_description(&text, saved);
  write_string(&text, saved->launch_values);
  write_string(&text, saved->source);
  text_append_bytes(&text, saved->code.at, saved->code.count);
  Digest checksum = digest_bytes((Digest){0}, (Bytes){text.bytes, text.length});
  text_append_bytes(&text, (const char *)&checksum, sizeof checksum);
  return (Bytes){text.bytes, text.length};
}

typedef struct {
  Arena *arena;
  const char *next;
  size_t left;
} Reader;

static void require_intact(const Reader *reader, bool is_intact) {
  if (!is_intact) {
    trap_raise(reader->arena->trap, STATUS_REJECTED, NOWHERE,
               "the saved program is damaged or cut short");
  }
}

static const char *read_string(Reader *reader) {
  size_t length = strnlen(reader->next, reader->left);
  require_intact(reader, length < reader->left);
  const char *string = arena_string(reader->arena, reader->next, length);
  reader->next += length + 1;
  reader->left -= length + 1;
  return string;
}

static size_t read_number(Reader *reader) {
  return strtoull(read_string(reader), NULL, 10);
}

// Every item takes some bytes, which bounds what a wrong count can make us allocate.
static size_t read_count(Reader *reader) {
  size_t count = read_number(reader);
  require_intact(reader, count <= reader->left);
  return count;
}

static const heddle_binder *read_binders(Reader *reader, size_t *count) {
  *count = read_count(reader);
  heddle_binder *binders = ARENA_ARRAY(reader->arena, heddle_binder, *count);
  for (size_t i = 0; i < *count; i++) {
    binders[i].declaration = read_string(reader);
    binders[i].scalar = (heddle_scalar)read_number(reader);
    binders[i].rank = read_number(reader);
  }
  return binders;
}

static void read_description(Reader *reader, SavedProgram *saved) {
  saved->settings = read_string(reader);
  saved->entry_count = read_count(reader);
  heddle_entry *entries = ARENA_ARRAY(reader->arena, heddle_entry, saved->entry_count);
  for (size_t i = 0; i < saved->entry_count; i++) {
    entries[i].name = read_string(reader);
    entries[i].parameters = read_binders(reader, &entries[i].parameter_count);
    entries[i].results = read_binders(reader, &entries[i].result_count);
  }
  saved->entries = entries;
}

static SavedProgram decode_code_alone(Arena *arena, Arena *scratch, Bytes file) {
  Bytes description = binary_decode(scratch, file).attachment;
  SavedProgram saved = {.launch_values = "", .source = "", .code = file};
  read_description(&(Reader){arena, description.at, description.count}, &saved);
  return saved;
}

// Leaves the reader with what lies between the version and the checksum.
static void open_envelope(Reader *reader) {
  Digest checksum;
  require_intact(reader, reader->left >= sizeof checksum);
  reader->left -= sizeof checksum;
  memcpy(&checksum, reader->next + reader->left, sizeof checksum);
  Digest actual = digest_bytes((Digest){0}, (Bytes){reader->next, reader->left});
  require_intact(reader, digest_equal(checksum, actual));
  read_string(reader);
  size_t version = read_number(reader);
  if (version != FORMAT_VERSION) {
    trap_raise(reader->arena->trap, STATUS_REJECTED, NOWHERE,
               "the program was saved in format %zu, and this heddle reads up to format %d",
               version, FORMAT_VERSION);
  }
}

SavedProgram saved_file_decode(Arena *arena, Arena *scratch, Bytes file) {
  if (file.count < sizeof MAGIC || memcmp(file.at, MAGIC, sizeof MAGIC) != 0) {
    return decode_code_alone(arena, scratch, file);
  }
  Reader reader = {arena, file.at, file.count};
  open_envelope(&reader);
  SavedProgram saved = {0};
  read_description(&reader, &saved);
  saved.launch_values = read_string(&reader);
  saved.source = read_string(&reader);
  saved.code = (Bytes){reader.next, reader.left};
  return saved;
}
