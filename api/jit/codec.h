// What the encodings of compiled code and of saved programs share. A number is 8 bytes in the
// host's order, a string is its length and its bytes, and a *sealed* encoding ends with a digest of
// itself.
#ifndef HEDDLE_API_JIT_CODEC_H
#define HEDDLE_API_JIT_CODEC_H

#include "support/bytes.h"
#include "support/text.h"

void encode_number(Text *text, uint64_t number);
void encode_bytes(Text *text, Bytes bytes);
// It may be null.
void encode_string(Text *text, const char *string);
void encode_location(Text *text, Location location);
Bytes seal(Text *text);

// Each of the rest raises STATUS_REJECTED if the bytes are damaged or too few.
typedef struct {
  Arena *arena;        // For what is read.
  const char *subject; // For errors, such as "the compiled code".
  const char *at;
  size_t left;
} Decoder;

// Checks the digest, and takes it off the end.
void unseal(Decoder *decoder);
void require_intact(const Decoder *decoder, bool is_intact);
// Passes over some bytes, and returns the first.
const char *decoder_take(Decoder *decoder, uint64_t count);
uint64_t decode_number(Decoder *decoder);
// For a number of items that follow. Each takes some bytes, which bounds what a wrong number can
// make the caller allocate.
uint32_t checked_count(const Decoder *decoder, uint64_t count);
uint32_t decode_count(Decoder *decoder);
Bytes decode_bytes(Decoder *decoder);
const char *decode_string(Decoder *decoder);
const char *decode_optional_string(Decoder *decoder);
Location decode_location(Decoder *decoder);

#endif
