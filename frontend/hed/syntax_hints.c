#include "frontend/hed/syntax_hints.h"

#include "support/vector.h"

#include <string.h>

#define AS_OP(example) "; operators are written as ops, such as " example

static const struct {
  const char *text;
  const char *advice;
} HABITS[] = {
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

const char *habit_advice(const char *text, size_t length) {
  for (size_t i = 0; i < COUNT_OF(HABITS); i++) {
    if (strlen(HABITS[i].text) == length && memcmp(HABITS[i].text, text, length) == 0) {
      return HABITS[i].advice;
    }
  }
  return "";
}
