// Reads one YAML document event by event, so that nesting beyond the expected shape is refused at
// once. Errors are raised as STATUS_REJECTED, with their place.
#ifndef HEDDLE_SUPPORT_YAML_READER_H
#define HEDDLE_SUPPORT_YAML_READER_H

#include "support/map.h"

#include <yaml.h>

typedef struct {
  Arena *arena;
  const char *file;
  const char *text;
  size_t length;
  yaml_parser_t parser;
  yaml_event_t event; // The current one.
} YamlReader;

typedef struct {
  const char *text;
  Location location;
} YamlWord;

// Calls body(data) at the first event of the document, which it must read to the last. The reader
// needs only its arena and file. `shape` says what a document should be.
void events_read_document(YamlReader *reader, const char *text, size_t length, const char *shape,
                          void (*body)(void *data), void *data);

Location events_location(const YamlReader *reader);
void events_require(const YamlReader *reader, yaml_event_type_t type, const char *expected);
YamlWord events_word(const YamlReader *reader, const char *expected);
// Gives the next key of a mapping, and stops at its value. Returns false at the mapping's end.
bool events_next_key(YamlReader *reader, Dictionary *seen, YamlWord *key);
// Stops at the next item of a list. Returns false at the list's end.
bool events_next_item(YamlReader *reader);
// The position of a key among those that are allowed.
size_t events_choose_key(const YamlReader *reader, YamlWord key, const char *const *keys,
                         size_t count);

#endif
