// The 64-bit words in which an entry takes its arguments and gives its results, as
// include/heddle/abi.h describes them.
#ifndef HEDDLE_SUPPORT_WORDS_H
#define HEDDLE_SUPPORT_WORDS_H

#include <stddef.h>

enum {
  // Of an argument or a result, and of any array that users write.
  MAX_SOURCE_RANK = 32
};

enum {
  // An array's words start with these two, and go on with its sizes. An argument's strides follow.
  BUFFER_WORD,
  ADDRESS_WORD,
  SIZE_WORDS,
};

static inline size_t argument_word_count(size_t rank) {
  return rank == 0 ? 1 : SIZE_WORDS + 2 * rank;
}

static inline size_t result_word_count(size_t rank) {
  return rank == 0 ? 1 : SIZE_WORDS + rank;
}

#endif
