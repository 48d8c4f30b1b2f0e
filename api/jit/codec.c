#include "api/jit/codec.h"

#include "ir/digest.h"

#include <string.h>

static const uint64_t NO_STRING = UINT64_MAX;

void encode_number(Text *text, uint64_t number) {
  text_append_bytes(text, (const char *)&number, sizeof number);
}

void encode_bytes(Text *text, Bytes bytes) {
  encode_number(text, bytes.count);
  text_append_bytes(text, bytes.count > 0 ? bytes.at : "", bytes.count);
}

void encode_string(Text *text, const char *string) {
  if (string) {
    encode_bytes(text, (Bytes){string, strlen(string)});
  } else {
    encode_number(text, NO_STRING);
  }
}

void encode_location(Text *text, Location location) {
  encode_string(text, location.file);
  encode_number(text, location.line);
  encode_number(text, location.column);
}

Bytes seal(Text *text) {
  Digest checksum = digest_bytes((Digest){0}, (Bytes){text->bytes, text->length});
  text_append_bytes(text, (const char *)&checksum, sizeof checksum);
  return (Bytes){text->bytes, text->length};
}

void unseal(Decoder *decoder) {
  Digest checksum;
  require_intact(decoder, decoder->left >= sizeof checksum);
  decoder->left -= sizeof checksum;
  memcpy(&checksum, decoder->at + decoder->left, sizeof checksum);
  Digest actual = digest_bytes((Digest){0}, (Bytes){decoder->at, decoder->left});
  require_intact(decoder, digest_equal(checksum, actual));
}

void require_intact(const Decoder *decoder, bool is_intact) {
  if (!is_intact) {
    trap_raise(decoder->arena->trap, STATUS_REJECTED, NOWHERE, "%s is damaged or cut short",
               decoder->subject);
  }
}

const char *decoder_take(Decoder *decoder, uint64_t count) {
  require_intact(decoder, count <= decoder->left);
  const char *taken = decoder->at;
  decoder->at += count;
  decoder->left -= count;
  return taken;
}

uint64_t decode_number(Decoder *decoder) {
  uint64_t number = 0;
  memcpy(&number, decoder_take(decoder, sizeof number), sizeof number);
  return number;
}

uint32_t checked_count(const Decoder *decoder, uint64_t count) {
  require_intact(decoder, count <= decoder->left && count < UINT32_MAX);
  return (uint32_t)count;
}

uint32_t decode_count(Decoder *decoder) {
  uint64_t count = decode_number(decoder);
  return checked_count(decoder, count);
}

Bytes decode_bytes(Decoder *decoder) {
  uint64_t count = decode_number(decoder);
  return (Bytes){arena_string(decoder->arena, decoder_take(decoder, count), count), count};
}

const char *decode_string(Decoder *decoder) {
  return decode_bytes(decoder).at;
}

const char *decode_optional_string(Decoder *decoder) {
  Decoder ahead = *decoder;
  if (decode_number(&ahead) != NO_STRING) {
    return decode_string(decoder);
  }
  *decoder = ahead;
  return NULL;
}

Location decode_location(Decoder *decoder) {
  Location location = {.file = decode_optional_string(decoder)};
  location.line = (uint32_t)decode_number(decoder);
  location.column = (uint32_t)decode_number(decoder);
  return location;
}
