// What compiled host code refers to: its kernels and launchers, and the functions of the runtime.
#include "api/jit/internal.h"

#include "api/jit/codec.h"

static void encode_digests(Text *text, Digests digests) {
  encode_number(text, digests.count);
  for (size_t i = 0; i < digests.count; i++) {
    encode_number(text, digests.at[i].low);
    encode_number(text, digests.at[i].high);
  }
}

Bytes links_encode(Arena *arena, const CodeLinks *links) {
  Text text = {.arena = arena};
  encode_number(&text, links->expects_failures);
  encode_digests(&text, links->kernels);
  encode_digests(&text, links->launchers);
  encode_number(&text, links->calls.count);
  for (size_t i = 0; i < links->calls.count; i++) {
    const LateCall *call = &links->calls.at[i];
    encode_number(&text, call->launcher);
    encode_number(&text, call->places.count);
    for (size_t k = 0; k < call->places.count; k++) {
      encode_location(&text, call->places.at[k]);
    }
  }
  return (Bytes){text.bytes, text.length};
}

static Digests decode_digests(Decoder *decoder) {
  Digests digests = {0};
  for (uint32_t left = decode_count(decoder); left > 0; left--) {
    Digest digest = {.low = decode_number(decoder)};
    digest.high = decode_number(decoder);
    VECTOR_PUSH(decoder->arena, &digests, digest);
  }
  return digests;
}

CodeLinks links_decode(Arena *arena, Bytes encoded) {
  Decoder decoder = {arena, "the compiled code", encoded.at, encoded.count};
  CodeLinks links = {.expects_failures = decode_number(&decoder) != 0};
  links.kernels = decode_digests(&decoder);
  links.launchers = decode_digests(&decoder);
  for (uint32_t left = decode_count(&decoder); left > 0; left--) {
    LateCall call = {.launcher = (uint32_t)decode_number(&decoder)};
    require_intact(&decoder, call.launcher < links.launchers.count);
    for (uint32_t places = decode_count(&decoder); places > 0; places--) {
      VECTOR_PUSH(arena, &call.places, decode_location(&decoder));
    }
    VECTOR_PUSH(arena, &links.calls, call);
  }
  return links;
}

#define SYMBOL(function) {#function, (void (*)(void))(function)}

static const RuntimeSymbol RUNTIME_SYMBOLS[] = {
    SYMBOL(heddle_rt_allocate),      SYMBOL(heddle_rt_aim),
    SYMBOL(heddle_rt_retain),        SYMBOL(heddle_rt_release),
    SYMBOL(heddle_rt_is_unique),     SYMBOL(heddle_rt_read),
    SYMBOL(heddle_rt_upload),        SYMBOL(heddle_rt_copy),
    SYMBOL(heddle_rt_launch),        SYMBOL(heddle_rt_counters),
    SYMBOL(heddle_rt_descriptors),   SYMBOL(heddle_rt_multiprocessors),
    SYMBOL(heddle_rt_shared_limit),  SYMBOL(heddle_rt_tuning),
    SYMBOL(heddle_rt_reciprocal),    SYMBOL(heddle_rt_fail),
    SYMBOL(heddle_rt_with_stack),    SYMBOL(heddle_rt_heap),
    SYMBOL(heddle_rt_preserve),      SYMBOL(heddle_rt_begin_trial),
    SYMBOL(heddle_rt_overwrite),     SYMBOL(heddle_rt_end_trial),
    SYMBOL(heddle_rt_poll),          SYMBOL(heddle_rt_await_arguments),
    SYMBOL(heddle_rt_call_launcher), SYMBOL(heddle_rt_memos),
};

HostLinker *linker_with_runtime(Trap *trap) {
  return host_linker_new(trap, RUNTIME_SYMBOLS, COUNT_OF(RUNTIME_SYMBOLS));
}
