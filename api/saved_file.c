// A file is a list of strings that each end in a 0, then the code, sealed. The
// strings are the magic one, the format's version, the description, the launch-time values and the
// source. The description is the settings, and then each entry's name, parameters and results. None
// of this depends on how code is encoded, so a release that cannot read the code still finds the
// source.
//
// A file of format 1 is the code alone, with the description as its attachment.
#include "api/saved_file.h"

#include "api/jit/binary.h"
#include "api/jit/codec.h"

#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\177heddle program";
static const char SUBJECT[] = "the saved program";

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
  return seal(&text);
}

static const char *read_string(Decoder *decoder) {
  size_t length = strnlen(decoder->at, decoder->left);
  return arena_string(decoder->arena, decoder_take(decoder, length + 1), length);
}

static size_t read_number(Decoder *decoder) {
  return strtoull(read_string(decoder), NULL, 10);
}

static size_t read_count(Decoder *decoder) {
  size_t count = read_number(decoder);
  return checked_count(decoder, count);
}

static const heddle_binder *read_binders(Decoder *decoder, size_t *count) {
  *count = read_count(decoder);
  heddle_binder *binders = ARENA_ARRAY(decoder->arena, heddle_binder, *count);
  for (size_t i = 0; i < *count; i++) {
    binders[i].declaration = read_string(decoder);
    binders[i].scalar = (heddle_scalar)read_number(decoder);
    binders[i].rank = read_number(decoder);
  }
  return binders;
}

static void read_description(Decoder *decoder, SavedProgram *saved) {
  saved->settings = read_string(decoder);
  saved->entry_count = read_count(decoder);
  heddle_entry *entries = ARENA_ARRAY(decoder->arena, heddle_entry, saved->entry_count);
  for (size_t i = 0; i < saved->entry_count; i++) {
    entries[i].name = read_string(decoder);
    entries[i].parameters = read_binders(decoder, &entries[i].parameter_count);
    entries[i].results = read_binders(decoder, &entries[i].result_count);
  }
  saved->entries = entries;
}

static SavedProgram decode_code_alone(Arena *arena, Arena *scratch, Bytes file) {
  Bytes description = binary_decode(scratch, file).attachment;
  SavedProgram saved = {.launch_values = "", .source = "", .code = file};
  read_description(&(Decoder){arena, SUBJECT, description.at, description.count}, &saved);
  return saved;
}

// Leaves the decoder with what lies between the version and the checksum.
static void open_envelope(Decoder *decoder) {
  unseal(decoder);
  read_string(decoder);
  size_t version = read_number(decoder);
  if (version != FORMAT_VERSION) {
    trap_raise(decoder->arena->trap, STATUS_REJECTED, NOWHERE,
               "the program was saved in format %zu, and this heddle reads up to format %d",
               version, FORMAT_VERSION);
  }
}

SavedProgram saved_file_decode(Arena *arena, Arena *scratch, Bytes file) {
  if (file.count < sizeof MAGIC || memcmp(file.at, MAGIC, sizeof MAGIC) != 0) {
    return decode_code_alone(arena, scratch, file);
  }
  Decoder decoder = {arena, SUBJECT, file.at, file.count};
  open_envelope(&decoder);
  SavedProgram saved = {0};
  read_description(&decoder, &saved);
  saved.launch_values = read_string(&decoder);
  saved.source = read_string(&decoder);
  saved.code = (Bytes){decoder.at, decoder.left};
  return saved;
}
