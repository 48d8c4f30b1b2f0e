// What to say when .hed text has the syntax of another language.
#include "frontend/hed/lexer.h"

#include "support/vector.h"

#include <string.h>

#define AS_OP(example) "; operators are written as ops, such as " example

static const struct {
  const char *text;
  const char *advice;
} HINTS[] = {
    {"return", "; a block ends with 'yield'"},
    {"let", "; a statement is written as name = expression"},
    {"var", "; a statement is written as name = expression"},
    {"if", "; a condition goes in parentheses, as in if(c) { ... } else { ... }"},
    {"for", "; a loop is written as for(n; init: x) |i, x| { ... }"},
    {"while", "; a loop is written as while(x) |x| { ... } do |x| { ... }"},
    {"+", AS_OP("add(a, b)")},
    {"-", AS_OP("sub(a, b)")},
    {"*", AS_OP("mul(a, b)")},
    {"/", AS_OP("div(a, b)")},
    {"%", AS_OP("rem(a, b)")},
    {"<", AS_OP("lt(a, b)")},
    {">", AS_OP("gt(a, b)")},
    {"#", "; comments start with //"},
    {"/*", "; comments start with //"},
    {"'", "; strings go in double quotes"},
};

const char *syntax_hint(const char *text, size_t length) {
  for (size_t i = 0; i < COUNT_OF(HINTS); i++) {
    if (strlen(HINTS[i].text) == length && memcmp(HINTS[i].text, text, length) == 0) {
      return HINTS[i].advice;
    }
  }
  return "";
}
