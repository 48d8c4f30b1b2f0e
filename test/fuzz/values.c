// A value is refused as bad input, or else survives being written and read in every format. The
// first two bytes give the parameter's scalar type and rank.
#include "fuzz.h"

#include "tools/heddle/values/values.h"

#include <string.h>

enum {
  RANKS = 4
};

typedef struct {
  Arena arena;
  heddle_binder parameter;
  SourceFile source;
  heddle_value value;
} Trial;

static void read_source_value(void *data) {
  Trial *trial = data;
  ValueReader reader = reader_new(&trial->arena, trial->source);
  trial->value = read_value(&reader, &trial->parameter);
}

static Status read_from(Trial *trial, const char *bytes, size_t length) {
  trial->source = (SourceFile){"fuzzed", arena_string(&trial->arena, bytes, length), length};
  return trap_run(trial->arena.trap, read_source_value, trial);
}

// Text does not keep the bits of a NaN, so values are compared as text.
static char *as_text(const heddle_value *value) {
  char *text = NULL;
  size_t length = 0;
  FILE *stream = open_memstream(&text, &length);
  write_text(stream, value);
  fclose(stream);
  return text;
}

static void expect_same(Trial *trial, const char *bytes, size_t length, const char *expected) {
  require(read_from(trial, bytes, length) == STATUS_OK, "it is read", trial->arena.trap->message);
  char *text = as_text(&trial->value);
  require(strcmp(text, expected) == 0, "it is read as it was written", text);
  free(text);
}

static void check_formats(Trial *trial) {
  char *text = as_text(&trial->value);
  for (int is_npy = 0; is_npy < 2; is_npy++) {
    char *bytes = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&bytes, &length);
    if (is_npy) {
      write_npy(&trial->arena, stream, &trial->value);
    } else {
      write_binary(stream, &trial->value);
    }
    fclose(stream);
    expect_same(trial, bytes, length, text);
    free(bytes);
  }
  expect_same(trial, text, strlen(text), text);
  free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) {
    return 0;
  }
  Trap trap = {0};
  Trial trial = {.arena.trap = &trap,
                 .parameter = {"x", (heddle_scalar)(data[0] % (HEDDLE_F64 + 1)), data[1] % RANKS}};
  Status status = read_from(&trial, (const char *)data + 2, size - 2);
  if (status == STATUS_OK) {
    check_formats(&trial);
  } else {
    require(status == STATUS_FAILED, "it is refused as bad input", trap.message);
  }
  arena_free(&trial.arena);
  return 0;
}
