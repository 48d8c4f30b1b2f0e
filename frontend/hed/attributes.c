// attrs = {"#[" NAME ["(" ... ")"] "]"}. One that means nothing to heddle is kept as a hint.
#include "frontend/hed/parser.h"

#include "support/spelling.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>

enum {
  LANGUAGE_VERSION = 1,
  // Those that people write, rather than passes.
  SOURCE_FLAGS = FLAG_UNCHECKED | FLAG_COMMUTATIVE | FLAG_STRICT | FLAG_NOINLINE | SCHEDULE_FLAGS,
};

static uint32_t parse_count(Lexer *lexer, uint32_t least, const char *expected) {
  Lexer before = *lexer;
  const Value *number = lexer_literal(lexer, expected);
  if (number->type.scalar != SCALAR_I64 || number->bits < least || number->bits > UINT32_MAX) {
    lexer_unexpected(&before, expected);
  }
  return (uint32_t)number->bits;
}

static void parse_location(Lexer *lexer, WrittenAttributes *written) {
  written->kept.flags |= FLAG_LOCATED;
  written->kept.location.file = lexer_string(lexer, "a file name in quotes")->name;
  lexer_expect(lexer, ",");
  written->kept.location.line = parse_count(lexer, 0, "a line number");
  lexer_expect(lexer, ",");
  written->kept.location.column = parse_count(lexer, 0, "a column number");
}

static void parse_version(Lexer *lexer, WrittenAttributes *written) {
  (void)written;
  Location location = lexer->token.location;
  uint32_t version = parse_count(lexer, 1, "a version number");
  if (version > LANGUAGE_VERSION) {
    lexer_error(lexer, location,
                "this program needs version %" PRIu32
                " of the language, and this heddle reads up to version %d",
                version, LANGUAGE_VERSION);
  }
}

static void parse_level(Lexer *lexer, WrittenAttributes *written) {
  for (Level level = LEVEL_SOURCE; level <= LEVEL_KERNEL; level++) {
    if (lexer_accept(lexer, level_name(level))) {
      written->level = level;
      return;
    }
  }
  lexer_unexpected(lexer, "'source', 'segop' or 'kernel'");
}

static void parse_kernel(Lexer *lexer, WrittenAttributes *written) {
  written->threads = parse_count(lexer, 1, "the number of threads in a block");
  written->level = LEVEL_KERNEL;
}

static void parse_name(Lexer *lexer, WrittenAttributes *written) {
  written->name = lexer_string(lexer, "a name in quotes")->name;
}

static bool parse_with_arguments(Lexer *lexer, WrittenAttributes *written, bool is_on_function) {
  static const struct {
    const char *name;
    void (*parse)(Lexer *lexer, WrittenAttributes *written);
    bool is_for_functions;
  } forms[] = {
      {"loc", parse_location, false}, {"version", parse_version, true},
      {"level", parse_level, true},   {"kernel", parse_kernel, true},
      {"name", parse_name, true},
  };
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    if ((is_on_function || !forms[i].is_for_functions) && lexer_accept(lexer, forms[i].name)) {
      lexer_expect(lexer, "(");
      forms[i].parse(lexer, written);
      lexer_expect(lexer, ")");
      return true;
    }
  }
  return false;
}

static bool parse_flag(Lexer *lexer, WrittenAttributes *written) {
#define X(name, spelling, bit)                                                                     \
  if (lexer_accept(lexer, spelling)) {                                                             \
    written->kept.flags |= FLAG_##name;                                                            \
    return true;                                                                                   \
  }
  FLAGS(X)
#undef X
  if (lexer_accept(lexer, "checked")) {
    written->is_checked = true;
    return true;
  }
  if (lexer_accept(lexer, "builtin")) {
    written->is_builtin = true;
    return true;
  }
  return false;
}

// Copies balanced parentheses, with one space wherever there was space or a comment.
static void copy_arguments(Lexer *lexer, Text *text) {
  size_t depth = 0;
  const char *previous_end = lexer->token.text;
  do {
    if (lexer->token.kind == TOKEN_END) {
      lexer_unexpected(lexer, "')'");
    }
    Token token = lexer_take(lexer);
    depth += token_is(token, "(");
    depth -= token_is(token, ")");
    text_append(text, token.text != previous_end ? " " : "");
    text_append_bytes(text, token.text, token.length);
    previous_end = token.text + token.length;
  } while (depth > 0);
}

// Remarks on an unknown attribute that is nearly a known one. It cannot be an error, since other
// tools and later versions have attributes of their own.
static void remark_on_misspelling(Module *module, const char *name, Location location) {
  Spelling spelling = {.word = name};
#define X(flag, text, bit)                                                                         \
  if (FLAG_##flag & SOURCE_FLAGS) {                                                                \
    spelling_consider(&spelling, text);                                                            \
  }
  FLAGS(X)
#undef X
  spelling_consider(&spelling, "checked");
  // This one is close to its opposite.
  if (spelling.nearest && strcmp(name, "inline") != 0) {
    const char *message = arena_format(&module->arena, "the attribute '%s' means nothing%s", name,
                                       spelling_advice(&module->arena, &spelling));
    VECTOR_PUSH(&module->arena, &module->remarks,
                (Remark){REMARK_MISSED, "parse", location, message});
  }
}

static void parse_hint(Lexer *lexer, Text *hints) {
  Location location = lexer->token.location;
  const char *name = lexer_name(lexer, "the name of an attribute");
  remark_on_misspelling(lexer->module, name, location);
  text_format(hints, "%s#[%s", hints->length > 0 ? " " : "", name);
  if (token_is(lexer->token, "(")) {
    copy_arguments(lexer, hints);
  }
  text_append(hints, "]");
}

static void parse_attributes(Lexer *lexer, WrittenAttributes *written, bool is_on_function) {
  Text hints = {.arena = &lexer->module->arena};
  if (written->kept.hints) {
    text_append(&hints, written->kept.hints);
  }
  while (lexer_accept(lexer, "#[")) {
    if (!parse_flag(lexer, written) && !parse_with_arguments(lexer, written, is_on_function)) {
      parse_hint(lexer, &hints);
      written->kept.hints = text_string(&hints);
    }
    lexer_expect(lexer, "]");
  }
}

void parse_op_attributes(Parser *parser, WrittenAttributes *written) {
  parse_attributes(&parser->lexer, written, false);
}

void parse_function_attributes(Parser *parser, WrittenAttributes *written) {
  parse_attributes(&parser->lexer, written, true);
}

void cover_with(Parser *parser, const WrittenAttributes *written) {
  if (written->is_checked) {
    parser->builder.attributes.flags = 0;
  }
  parser->builder.attributes.flags |= written->kept.flags & FLAG_UNCHECKED;
}

void apply_attributes(Attributes *attributes, const WrittenAttributes *written) {
  attributes->flags |= written->kept.flags;
  attributes->hints = written->kept.hints;
  if (written->kept.flags & FLAG_LOCATED) {
    attributes->location = written->kept.location;
  }
}
