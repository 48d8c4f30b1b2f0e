// A mutator for text. Changed bytes seldom leave a valid program, so half of the changes exchange
// whole words, for others of the same input.
#include "fuzz.h"

#include <ctype.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum {
  MAX_WORD_BYTES = 64
};

static const char *const EDGES[] = {"0",
                                    "1",
                                    "-1",
                                    "2",
                                    "33",
                                    "4294967296",
                                    "9223372036854775807",
                                    "-9223372036854775808",
                                    "bool",
                                    "i8",
                                    "u16",
                                    "i32",
                                    "i64",
                                    "u64",
                                    "f16",
                                    "bf16",
                                    "f32",
                                    "f64",
                                    "true",
                                    "?",
                                    "scan",
                                    "reduce",
                                    "map",
                                    "flat_map",
                                    "filter",
                                    "transpose",
                                    "concat",
                                    "iota",
                                    "sort",
                                    "div",
                                    "opaque"};

typedef struct {
  size_t start;
  size_t length;
} Word;

static bool is_in_word(uint8_t byte) {
  return isalnum(byte) || byte == '_' || byte == '.';
}

static Word pick_word(const uint8_t *data, size_t size, unsigned *seed) {
  Word word = {(size_t)rand_r(seed) % size, 0};
  while (word.start > 0 && is_in_word(data[word.start - 1])) {
    word.start--;
  }
  while (word.start < size && !is_in_word(data[word.start])) {
    word.start++;
  }
  while (word.start + word.length < size && is_in_word(data[word.start + word.length])) {
    word.length++;
  }
  return word;
}

// Returns its length.
static size_t pick_replacement(const uint8_t *data, size_t size, unsigned *seed, char *text) {
  if (rand_r(seed) % 3 == 0) {
    const char *edge = EDGES[(size_t)rand_r(seed) % (sizeof EDGES / sizeof *EDGES)];
    snprintf(text, MAX_WORD_BYTES, "%s", edge);
  } else {
    Word source = pick_word(data, size, seed);
    snprintf(text, MAX_WORD_BYTES, "%.*s", (int)source.length, (const char *)data + source.start);
  }
  return strlen(text);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  if (size == 0 || size + MAX_WORD_BYTES > capacity || rand_r(&seed) % 2 == 0) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  char text[MAX_WORD_BYTES];
  size_t length = pick_replacement(data, size, &seed, text);
  Word old = pick_word(data, size, &seed);
  size_t rest = old.start + old.length;
  memmove(data + old.start + length, data + rest, size - rest);
  memmove(data + old.start, text, length);
  return size + length - old.length;
}
