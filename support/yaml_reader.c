#include "support/yaml_reader.h"

#include "support/encoding.h"
#include "support/spelling.h"
#include "support/text.h"

#include <stdio.h>
#include <string.h>

static Location location_of(const YamlReader *reader, yaml_mark_t mark) {
  return (Location){reader->file, (uint32_t)mark.line + 1, (uint32_t)mark.column + 1};
}

Location events_location(const YamlReader *reader) {
  return location_of(reader, reader->event.start_mark);
}

// A byte that libyaml cannot decode is known only by its offset.
static Location problem_location(const YamlReader *reader) {
  const yaml_parser_t *parser = &reader->parser;
  if (parser->error != YAML_READER_ERROR) {
    return location_of(reader, parser->problem_mark);
  }
  return text_locate(reader->file, reader->text, reader->length, parser->problem_offset);
}

static const char *problem_advice(const char *problem) {
  if (strstr(problem, "cannot start any token")) {
    return "; indent with spaces, not tabs, and quote text that starts with @ or `";
  }
  return strstr(problem, "UTF-8") ? "; save the file as UTF-8" : "";
}

static yaml_event_type_t events_advance(YamlReader *reader) {
  yaml_event_delete(&reader->event);
  if (!yaml_parser_parse(&reader->parser, &reader->event)) {
    const char *problem = reader->parser.problem ? reader->parser.problem : "out of host memory";
    trap_raise(reader->arena->trap, STATUS_REJECTED, problem_location(reader),
               "not valid YAML: %s%s", problem, problem_advice(problem));
  }
  return reader->event.type;
}

void events_require(const YamlReader *reader, yaml_event_type_t type, const char *expected) {
  if (reader->event.type != type) {
    trap_raise(reader->arena->trap, STATUS_REJECTED, events_location(reader), "expected %s",
               expected);
  }
}

YamlWord events_word(const YamlReader *reader, const char *expected) {
  events_require(reader, YAML_SCALAR_EVENT, expected);
  const yaml_event_t *event = &reader->event;
  const char *text = arena_string(reader->arena, (const char *)event->data.scalar.value,
                                  event->data.scalar.length);
  return (YamlWord){text, events_location(reader)};
}

bool events_next_key(YamlReader *reader, Dictionary *seen, YamlWord *key) {
  if (events_advance(reader) == YAML_MAPPING_END_EVENT) {
    return false;
  }
  *key = events_word(reader, "a name");
  if (!names_add(seen, key->text)) {
    trap_raise(reader->arena->trap, STATUS_REJECTED, key->location, "'%s' is given twice",
               key->text);
  }
  events_advance(reader);
  return true;
}

bool events_next_item(YamlReader *reader) {
  return events_advance(reader) != YAML_SEQUENCE_END_EVENT;
}

size_t events_choose_key(const YamlReader *reader, YamlWord key, const char *const *keys,
                         size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(key.text, keys[i]) == 0) {
      return i;
    }
  }
  trap_raise(reader->arena->trap, STATUS_REJECTED, key.location, "unknown key '%s'%s", key.text,
             spelling_choices(reader->arena, key.text, keys, count));
}

typedef struct {
  YamlReader *reader;
  const char *shape;
  void (*body)(void *data);
  void *data;
} DocumentReading;

static void read_stream(void *data) {
  const DocumentReading *reading = data;
  YamlReader *reader = reading->reader;
  events_advance(reader);
  events_advance(reader);
  events_require(reader, YAML_DOCUMENT_START_EVENT, reading->shape);
  events_advance(reader);
  reading->body(reading->data);
  events_advance(reader);
  events_advance(reader);
  events_require(reader, YAML_STREAM_END_EVENT, "only one document");
}

// Adds to an error that the text has a no-break space, as text pasted from a web page often does.
// It looks like a space but is a letter to YAML, so the error alone seems to make no sense.
static void mention_no_break_space(Trap *trap, const YamlReader *reader) {
  static const char SPACE[] = "\xC2\xA0";
  const char *found = memmem(reader->text, reader->length, SPACE, strlen(SPACE));
  if (found && trap->status == STATUS_REJECTED) {
    size_t offset = (size_t)(found - reader->text);
    size_t used = strlen(trap->message);
    snprintf(trap->message + used, sizeof trap->message - used,
             "; line %u has a no-break space, which YAML does not take for a space",
             text_locate(reader->file, reader->text, reader->length, offset).line);
  }
}

void events_read_document(YamlReader *reader, const char *text, size_t length, const char *shape,
                          void (*body)(void *data), void *data) {
  Trap *trap = reader->arena->trap;
  // libyaml reads UTF-16 only after a byte-order mark.
  if (looks_like_utf16(text, length) && !has_utf16_mark(text, length)) {
    trap_raise(trap, STATUS_REJECTED, (Location){reader->file, 1, 1},
               "this looks like UTF-16 text; save it as UTF-8");
  }
  if (!yaml_parser_initialize(&reader->parser)) {
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
  }
  reader->text = text;
  reader->length = length;
  yaml_parser_set_input_string(&reader->parser, (const unsigned char *)text, length);
  Status status = trap_run(trap, read_stream, &(DocumentReading){reader, shape, body, data});
  yaml_event_delete(&reader->event);
  yaml_parser_delete(&reader->parser);
  if (status != STATUS_OK) {
    mention_no_break_space(trap, reader);
    trap_raise_again(trap);
  }
}
