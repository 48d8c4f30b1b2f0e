// apl [--sim] [--ir] [FILE] runs each line of FILE, or of the standard input.
//
// --sim uses the simulator in place of a GPU. --ir prints each line's program before running it.
#include "apl.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
  LINE_BYTES = 4096
};

typedef struct {
  heddle_context *context;
  Variables variables;
  bool shows_ir;
} Session;

static bool report(heddle_location place, const char *message) {
  fflush(stdout);
  if (place.file) {
    fprintf(stderr, "%s:%" PRIu32 ":%" PRIu32 ": ", place.file, place.line, place.column);
  }
  fprintf(stderr, "error: %s\n", message);
  return false;
}

static bool succeeds(const Session *session, heddle_status status) {
  return status == HEDDLE_OK ||
         report(heddle_error_location(session->context), heddle_error_message(session->context));
}

// The last axis goes along each line.
static void print_value(const heddle_value *value) {
  int64_t count = 1;
  for (size_t axis = 0; axis < value->rank; axis++) {
    count *= value->sizes[axis];
  }
  int64_t width = value->rank > 0 ? value->sizes[value->rank - 1] : 1;
  for (int64_t i = 0; i < count; i++) {
    if (i > 0) {
      putchar(i % width == 0 ? '\n' : ' ');
    }
    if (value->scalar == HEDDLE_F64) {
      printf("%g", ((const double *)value->data)[i]);
    } else {
      printf("%" PRId64, ((const int64_t *)value->data)[i]);
    }
  }
  putchar('\n');
}

static bool show_ir(const Session *session, heddle_program *program) {
  const char *text = NULL;
  if (!succeeds(session, heddle_program_emit(program, HEDDLE_OUTPUT_IR, &text))) {
    return false;
  }
  fputs(text, stdout);
  return true;
}

// Takes over the value, unless it fails.
static bool assign(Variables *variables, const Line *line, heddle_value *value) {
  Variable *variable = find_variable(variables, line->target);
  if (!variable && variables->count == MAX_VARIABLES) {
    return report(line->place, "there are too many variables");
  }
  if (!variable) {
    variable = &variables->at[variables->count++];
    memcpy(variable->name, line->target, WORD_BYTES);
  }
  heddle_value_release(&variable->value);
  variable->value = *value;
  value->owner = NULL;
  return true;
}

// A call whose result stays on the device does not wait, so a sync looks for a kernel's failure.
static bool run(Session *session, const Line *line, heddle_program *program) {
  heddle_value result = {.flags = *line->target ? HEDDLE_ON_DEVICE : 0};
  bool has_run = succeeds(session, heddle_call(program, "line", line->arguments,
                                               line->argument_count, &result, 1)) &&
                 succeeds(session, heddle_sync(session->context));
  if (has_run && *line->target) {
    has_run = assign(&session->variables, line, &result);
  } else if (has_run) {
    print_value(&result);
  }
  heddle_value_release(&result);
  return has_run;
}

static bool evaluate(Session *session, Line *line) {
  heddle_builder *builder = heddle_builder_new(session->context);
  parse_line(builder, line, &session->variables);
  heddle_program *program = NULL;
  heddle_status status = heddle_builder_finish(builder, &program);
  bool is_ready = line->syntax_error ? report(line->place, line->syntax_error)
                                     : succeeds(session, status) &&
                                           (!session->shows_ir || show_ir(session, program));
  bool has_run = is_ready && run(session, line, program);
  heddle_program_free(program);
  return has_run;
}

// Goes on after an error, as a session at a terminal would.
static bool evaluate_all(Session *session, FILE *file, const char *name) {
  bool all_ran = true;
  char text[LINE_BYTES];
  for (uint32_t number = 1; fgets(text, sizeof text, file); number++) {
    Line line = {.text = text, .place = {name, number, 1}};
    if (!strchr(text, '\n') && !feof(file)) {
      return report(line.place, "the line is too long");
    }
    if (number == 1 && strncmp(text, "\xEF\xBB\xBF", 3) == 0) {
      line.text += 3; // A byte-order mark.
    }
    text[strcspn(text, "#\r\n")] = '\0';
    if (line.text[strspn(line.text, " \t")] != '\0') {
      all_ran &= evaluate(session, &line);
    }
  }
  return all_ran;
}

int main(int argc, char **argv) {
  Session session = {0};
  heddle_device device = HEDDLE_DEVICE_CUDA;
  const char *name = NULL;
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "--sim") == 0) {
      device = HEDDLE_DEVICE_SIMULATOR;
    } else if (strcmp(argv[i], "--ir") == 0) {
      session.shows_ir = true;
    } else {
      name = argv[i];
    }
  }
  FILE *file = name ? fopen(name, "r") : stdin;
  if (!file) {
    perror(name);
    return 2;
  }
  session.context = heddle_context_new();
  bool all_ran = succeeds(&session, heddle_context_open(session.context, device, 0, NULL)) &&
                 evaluate_all(&session, file, name ? name : "<stdin>");
  for (size_t i = 0; i < session.variables.count; i++) {
    heddle_value_release(&session.variables.at[i].value);
  }
  heddle_context_free(session.context);
  fclose(file);
  return all_ran ? 0 : 1;
}
