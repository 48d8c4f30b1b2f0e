// A small array language in the manner of APL. docs/embedding/front-end.md walks through it.
//
// Each line becomes one heddle program, whose parameters are the variables that it mentions.
// parse.c reads the line, verbs.c says what each verb means, and main.c runs the result.
#ifndef APL_H
#define APL_H

#include <heddle/heddle.h>
#include <stdbool.h>

enum {
  MAX_VARIABLES = 64,
  WORD_BYTES = 32
};

typedef struct {
  char name[WORD_BYTES];
  heddle_value value; // On the device, where it stays between lines.
} Variable;

typedef struct {
  Variable at[MAX_VARIABLES];
  size_t count;
} Variables;

// parse.c

typedef struct {
  const char *text;
  heddle_location place; // Of the line; after a syntax error, of that.
  const char *syntax_error;
  char target[WORD_BYTES]; // The variable that the line assigns, or nothing.
  heddle_value arguments[MAX_VARIABLES];
  size_t argument_count;
} Line;

// Builds the entry "line". All but syntax errors are left for heddle_builder_finish to report.
void parse_line(heddle_builder *builder, Line *line, Variables *variables);
Variable *find_variable(Variables *variables, const char *name);

// verbs.c

typedef struct Verb Verb;

// `left` is 0 for a verb that has only a right operand.
typedef heddle_ref Meaning(heddle_builder *builder, const Verb *verb, heddle_ref left,
                           heddle_ref right);

struct Verb {
  const char *name;
  int operand_count;
  Meaning *meaning;
  const char *op;    // The scalar op, for a verb that works on each element.
  bool needs_floats; // Whether integers are converted first.
  bool can_fold;     // Whether it is associative, with `neutral` for its neutral element.
  double neutral;
};

const Verb *find_verb(const char *name, int operand_count);

// `op` is "reduce" or "scan", and works along the last axis.
heddle_ref fold(heddle_builder *builder, const char *op, const Verb *verb, heddle_ref array);

#endif
