// Reads a whole file: the opaque types, then the constants, then the functions.
#include "frontend/futhark/reader.h"

#include <string.h>

enum {
  // Types that nest can describe exponentially many values.
  MAX_ENTRY_VALUES = 1 << 16
};

// The types of an entry point's header, where each opaque type stands for the values in it.
static void read_entry_type(FutharkReader *reader, const Dictionary *opaque_types, Signs *signs) {
  accept_prefix(reader, "*");
  if (!accept(reader, "opaque")) {
    WrittenType type = read_type(reader);
    VECTOR_PUSH(reader->scratch, signs, scalar_is(type.scalar, CLASS_UNSIGNED));
    return;
  }
  FutharkReader start = *reader;
  const Value *name = read_string(reader);
  const Signs *parts = dictionary_get(opaque_types, name->name, name->bits);
  if (!parts || signs->count + parts->count > MAX_ENTRY_VALUES) {
    reader_unexpected(&start, parts ? "a smaller type" : "a type that is declared above");
  }
  for (size_t i = 0; i < parts->count; i++) {
    VECTOR_PUSH(reader->scratch, signs, parts->at[i]);
  }
}

// A field's or a parameter's name may be any pattern.
static void skip_label(FutharkReader *reader) {
  while (!accept(reader, ":")) {
    if (source_is_done(&reader->source)) {
      expect(reader, ":");
    }
    skip_token(reader);
  }
}

// A sum lists its payload, and then which variant uses which part of it.
static void read_sum(FutharkReader *reader, const Dictionary *opaque_types, Signs *signs) {
  expect(reader, "[");
  for (size_t i = 0; has_item(reader, i, "]"); i++) {
    read_entry_type(reader, opaque_types, signs);
  }
  skip_brackets(reader, "{", "}");
}

static void read_opaque_type(FutharkReader *reader, Dictionary *opaque_types) {
  const Value *name = read_string(reader);
  expect(reader, "=");
  const char *kind = read_word(reader, "a kind of type");
  if (strcmp(kind, "array") == 0 || strcmp(kind, "record_array") == 0) {
    read_word(reader, "a rank");
    read_string(reader);
  }
  expect(reader, "{");
  Signs *signs = ARENA_NEW(reader->scratch, Signs);
  if (strcmp(kind, "sum") == 0) {
    read_sum(reader, opaque_types, signs);
  } else {
    while (!accept(reader, "}")) {
      if (strstr(kind, "record")) {
        skip_label(reader);
      }
      read_entry_type(reader, opaque_types, signs);
    }
  }
  dictionary_put(opaque_types, name->name, name->bits, signs);
}

static void read_entry_header(FutharkReader *reader, const Dictionary *opaque_types,
                              Definition *entry) {
  expect(reader, "(");
  entry->entry_name = read_string(reader)->name;
  expect(reader, ",");
  expect(reader, "{");
  for (size_t i = 0; has_item(reader, i, "}"); i++) {
    skip_label(reader);
    read_entry_type(reader, opaque_types, &entry->parameter_signs);
  }
  expect(reader, ",");
  expect(reader, "{");
  for (size_t i = 0; has_item(reader, i, "}"); i++) {
    read_entry_type(reader, opaque_types, &entry->result_signs);
  }
  expect(reader, ")");
}

static FutharkNames take_mentions(FutharkReader *reader) {
  FutharkNames mentions = reader->mentions;
  reader->mentions = (FutharkNames){0};
  return mentions;
}

static Definition read_definition(FutharkReader *reader, const Dictionary *opaque_types) {
  Definition definition = {.flags = read_attributes(reader) & FLAG_NOINLINE};
  if (accept(reader, "entry")) {
    read_entry_header(reader, opaque_types, &definition);
  } else if (!accept(reader, "fun")) {
    reader_unexpected(reader, "'entry' or 'fun'");
  }
  definition.location = reader->source.location;
  definition.name = read_word(reader, "a function's name");
  definition.lambda.parameters = read_variables(reader, "(", ")");
  definition.lambda.results = read_result_types(reader);
  expect(reader, "=");
  definition.lambda.body = read_block(reader);
  definition.mentions = take_mentions(reader);
  return definition;
}

FutharkProgram futhark_parse(Module *module, Arena *scratch, const char *file, const char *text,
                             size_t length) {
  FutharkReader reader = reader_open(module, scratch, source_open(module, file, text, length));
  Dictionary opaque_types = {.map.arena = scratch};
  expect(&reader, "types");
  expect(&reader, "{");
  while (accept(&reader, "type")) {
    read_opaque_type(&reader, &opaque_types);
  }
  expect(&reader, "}");
  FutharkProgram program = {0};
  while (is_at(&reader, "let")) {
    Statement *statement = read_statement(&reader);
    VECTOR_PUSH(scratch, &program.constants, (Constant){statement, take_mentions(&reader)});
  }
  while (!source_is_done(&reader.source)) {
    VECTOR_PUSH(scratch, &program.definitions, read_definition(&reader, &opaque_types));
  }
  program.statement_count = reader.statement_count;
  return program;
}
