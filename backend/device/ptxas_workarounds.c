// Replaces the integer instructions whose machine code does not do what LLVM means by them, as
// nvdisasm shows for ptxas 13.0. This works on the text, because LLVM makes some of them only as it
// selects instructions: a multiplication by -2 becomes a shift and a negation.
#include "backend/device/device.h"

#include "support/text.h"

#include <string.h>

// In a replacement, $0 is the result, and $1 and $2 are the sources.
typedef struct {
  const char *instruction;
  const char *replacement;
} Workaround;

static const Workaround WORKAROUNDS[] = {
    // PTX lets 16-bit results keep higher bits, and these do: -(-32768) widens and compares as
    // 32768. A subtraction becomes a negation if ptxas finds that it is from 0.
    {"neg.s16", "mul.lo.s16 \t$0, $1, -1"},
    {"sub.s16", "mad.lo.s16 \t$0, $2, -1, $1"},
    {"abs.s16", "sad.s16 \t$0, $1, 0, 0"},
    // ptxas takes these never to be negative, which the least integer's is.
    {"abs.s32", "sad.s32 \t$0, $1, 0, 0"},
    {"abs.s64", "sad.s64 \t$0, $1, 0, 0"},
};

// LLVM prints an instruction as a tab, its name, a space, a tab and its operands.
static const Workaround *find_workaround(const char *line) {
  for (size_t i = 0; *line == '\t' && i < COUNT_OF(WORKAROUNDS); i++) {
    size_t length = strlen(WORKAROUNDS[i].instruction);
    if (strncmp(line + 1, WORKAROUNDS[i].instruction, length) == 0 && line[1 + length] == ' ') {
      return &WORKAROUNDS[i];
    }
  }
  return NULL;
}

static void append_operand(Text *text, const char *operands, int position) {
  for (int i = 0; i < position; i++) {
    operands += strcspn(operands, ",") + 1;
  }
  operands += strspn(operands, " \t");
  text_append_bytes(text, operands, strcspn(operands, ",;"));
}

static void append_replacement(Text *text, const Workaround *workaround, const char *line) {
  text_append(text, "\t");
  for (const char *letter = workaround->replacement; *letter; letter++) {
    if (*letter == '$') {
      append_operand(text, strchr(line, ' '), *++letter - '0');
    } else {
      text_append_bytes(text, letter, 1);
    }
  }
  text_append(text, ";\n");
}

const char *apply_ptxas_workarounds(Arena *arena, const char *ptx) {
  Text text = {.arena = arena};
  while (*ptx) {
    size_t length = strcspn(ptx, "\n");
    length += ptx[length] == '\n';
    const Workaround *workaround = find_workaround(ptx);
    if (workaround) {
      append_replacement(&text, workaround, ptx);
    } else {
      text_append_bytes(&text, ptx, length);
    }
    ptx += length;
  }
  return text_string(&text);
}
