// Lists of calls to compile ahead, which are YAML. An array is its sizes, or a mapping that may add
// its strides and its offset from an aligned address, both in elements.
//
//   - entry: group_sums
//     arguments: [[4, 5, 6], 10]
//   - entry: bias_add
//     arguments: [{sizes: [64, 32], strides: [1, 64], offset: 3}, [1, 32]]
#include "api/jit/variants.h"
#include "heddle/variants.h"
#include "passes/concretize/key.h"
#include "support/yaml_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char LIST_SHAPE[] = "a list of calls, each with an 'entry' and its 'arguments'";

typedef VECTOR(int64_t) Integers;

typedef struct {
  Location location;
  const char *scalar; // Null for an array.
  Integers sizes;
  Integers strides;
  int64_t offset;
} ListedArgument;

typedef struct {
  YamlWord entry;
  VECTOR(ListedArgument) arguments;
  const uint64_t *words;
} ListedCall;

typedef struct {
  ProgramRequest base;
  const char *text;
  size_t length;
  YamlReader reader;
  VECTOR(ListedCall) calls;
} ListRequest;

#define REFUSE(reader, location, ...)                                                              \
  trap_raise((reader)->arena->trap, STATUS_REJECTED, location, __VA_ARGS__)

static int64_t parse_listed_integer(const YamlReader *reader, YamlWord word) {
  char *end = NULL;
  errno = 0;
  int64_t integer = strtoll(word.text, &end, 10);
  if (errno != 0 || end == word.text || *end != '\0') {
    REFUSE(reader, word.location, "expected an integer, not '%s'", word.text);
  }
  return integer;
}

static Integers read_integers(YamlReader *reader, bool are_sizes) {
  events_require(reader, YAML_SEQUENCE_START_EVENT, "a list of integers");
  Integers integers = {0};
  while (events_next_item(reader)) {
    YamlWord word = events_word(reader, "an integer");
    int64_t integer = parse_listed_integer(reader, word);
    if (are_sizes && integer < 0) {
      REFUSE(reader, word.location, "size %s is negative", word.text);
    }
    VECTOR_PUSH(reader->arena, &integers, integer);
  }
  return integers;
}

static void read_layout(YamlReader *reader, ListedArgument *array) {
  enum {
    SIZES,
    STRIDES,
    OFFSET
  };
  static const char *const KEYS[] = {[SIZES] = "sizes", [STRIDES] = "strides", [OFFSET] = "offset"};
  Dictionary seen = {.map.arena = reader->arena};
  for (YamlWord key; events_next_key(reader, &seen, &key);) {
    size_t choice = events_choose_key(reader, key, KEYS, COUNT_OF(KEYS));
    if (choice == OFFSET) {
      array->offset = parse_listed_integer(reader, events_word(reader, "an integer"));
    } else {
      *(choice == SIZES ? &array->sizes : &array->strides) = read_integers(reader, choice == SIZES);
    }
  }
  if (array->strides.count > 0 && array->strides.count != array->sizes.count) {
    REFUSE(reader, array->location, "expected as many strides as sizes");
  }
}

static ListedArgument read_argument(YamlReader *reader) {
  ListedArgument argument = {.location = events_location(reader)};
  if (reader->event.type == YAML_MAPPING_START_EVENT) {
    read_layout(reader, &argument);
  } else if (reader->event.type == YAML_SEQUENCE_START_EVENT) {
    argument.sizes = read_integers(reader, true);
  } else {
    argument.scalar = events_word(reader, "a scalar, or an array's sizes").text;
  }
  return argument;
}

static ListedCall read_call(YamlReader *reader) {
  enum {
    ENTRY,
    ARGUMENTS
  };
  static const char *const KEYS[] = {[ENTRY] = "entry", [ARGUMENTS] = "arguments"};
  events_require(reader, YAML_MAPPING_START_EVENT, "a call, with an 'entry' and its 'arguments'");
  ListedCall call = {.entry = {"main", events_location(reader)}};
  Dictionary seen = {.map.arena = reader->arena};
  for (YamlWord key; events_next_key(reader, &seen, &key);) {
    if (events_choose_key(reader, key, KEYS, COUNT_OF(KEYS)) == ENTRY) {
      call.entry = events_word(reader, "the name of an entry");
      continue;
    }
    events_require(reader, YAML_SEQUENCE_START_EVENT, "a list of arguments");
    while (events_next_item(reader)) {
      VECTOR_PUSH(reader->arena, &call.arguments, read_argument(reader));
    }
  }
  return call;
}

static void read_calls(void *data) {
  ListRequest *request = data;
  YamlReader *reader = &request->reader;
  events_require(reader, YAML_SEQUENCE_START_EVENT, LIST_SHAPE);
  while (events_next_item(reader)) {
    VECTOR_PUSH(reader->arena, &request->calls, read_call(reader));
  }
}

// Half of these do not fit an i64.
static bool parse_u64(const char *text, uint64_t *number) {
  char *end = NULL;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return text[0] != '-' && errno == 0 && end != text && *end == '\0';
}

// No key depends on a float, so that may be anything.
static uint64_t scalar_bits(const YamlReader *reader, YamlWord word, Scalar scalar) {
  if (scalar_is(scalar, CLASS_FLOAT)) {
    return 0;
  }
  if (scalar == SCALAR_BOOL) {
    if (strcmp(word.text, "true") != 0 && strcmp(word.text, "false") != 0) {
      REFUSE(reader, word.location, "expected true or false, not '%s'", word.text);
    }
    return strcmp(word.text, "true") == 0;
  }
  uint64_t bits = 0;
  if (scalar == SCALAR_U64 && parse_u64(word.text, &bits)) {
    return bits;
  }
  int64_t integer = parse_listed_integer(reader, word);
  bits = scalar_truncate(scalar, (uint64_t)integer);
  if (scalar == SCALAR_U64 || scalar_to_integer(scalar, bits) != integer) {
    REFUSE(reader, word.location, "%s does not fit the type %s", word.text, scalar_name(scalar));
  }
  return bits;
}

static ArgumentShape listed_shape(const YamlReader *reader, const ListedArgument *argument,
                                  const heddle_binder *parameter) {
  Scalar scalar = (Scalar)parameter->scalar;
  size_t rank = parameter->rank;
  if (rank == 0 && argument->scalar) {
    YamlWord word = {argument->scalar, argument->location};
    return (ArgumentShape){.bits = scalar_bits(reader, word, scalar)};
  }
  if (rank == 0) {
    REFUSE(reader, argument->location, "expected a scalar for %s", parameter->declaration);
  }
  if (argument->sizes.count != rank) {
    REFUSE(reader, argument->location, "expected a list of %zu size%s for %s", rank,
           rank == 1 ? "" : "s", parameter->declaration);
  }
  return (ArgumentShape){rank, argument->sizes.at, argument->strides.at,
                         (uint64_t)argument->offset * scalar_bytes(scalar)};
}

static const uint64_t *listed_words(ListRequest *request, const ListedCall *call) {
  const YamlReader *reader = &request->reader;
  Location place = call->entry.location;
  const heddle_entry *entry = variants_find_entry(&request->base, call->entry.text, place);
  size_t count = entry->parameter_count;
  if (call->arguments.count != count) {
    REFUSE(reader, place, "'%s' takes %zu argument%s, not %zu", entry->name, count,
           count == 1 ? "" : "s", call->arguments.count);
  }
  ArgumentWords words = {0};
  for (size_t i = 0; i < count; i++) {
    ArgumentShape shape = listed_shape(reader, &call->arguments.at[i], &entry->parameters[i]);
    argument_words_add(reader->arena, &words, shape);
  }
  return words.at;
}

// The whole list is checked before any of it is compiled.
static void precompile_list(void *data) {
  ListRequest *request = data;
  heddle_context *context = request->base.request.context;
  const char *file = request->reader.file;
  const char *text = request->text;
  REQUIRE_POINTER(context, file);
  REQUIRE_POINTER(context, text);
  request->reader.arena = &request->base.request.scratch;
  events_read_document(&request->reader, text, request->length, LIST_SHAPE, read_calls, request);
  ListedCall *calls = request->calls.at;
  for (size_t i = 0; i < request->calls.count; i++) {
    calls[i].words = listed_words(request, &calls[i]);
  }
  for (size_t i = 0; i < request->calls.count; i++) {
    variants_precompile(&request->base, calls[i].entry.text, calls[i].words);
  }
}

heddle_status heddle_program_precompile_list(heddle_program *program, const char *file,
                                             const char *text, size_t length) {
  ListRequest request = {.text = text, .length = length, .reader.file = file};
  return program_serve(program, &request.base, precompile_list);
}
