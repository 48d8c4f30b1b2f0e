#include "api/tuning.h"

#include "api/program.h"
#include "ir/hardware.h"
#include "ir/walk.h"
#include "support/spelling.h"
#include "support/text.h"
#include "support/tuning_file.h"

#include <inttypes.h>
#include <string.h>

enum {
  MAX_THREADS = 1024,
  MAX_ITEMS = 32
};

static const char *const COMPILE_TIME_NAMES[] = {
    "scan", "versions", "block_size", "items_per_thread", "contract", "totals_block_size"};

typedef struct {
  Request *request;
  const char *name;
  const char *value;
  Location location;
} Assignment;

static _Noreturn void refuse(const Assignment *assignment, const char *expected) {
  trap_raise(&assignment->request->context->trap, STATUS_REJECTED, assignment->location,
             "%s must be %s, not '%s'", assignment->name, expected, assignment->value);
}

static ScanAlgorithm parse_scan(const Assignment *assignment) {
  if (strcmp(assignment->value, "two-pass") == 0) {
    return SCAN_TWO_PASS;
  }
  if (strcmp(assignment->value, "single-pass") != 0) {
    refuse(assignment, "single-pass or two-pass");
  }
  return SCAN_SINGLE_PASS;
}

static Versions parse_versions(const Assignment *assignment) {
  for (Versions versions = VERSIONS_ALL; versions <= VERSIONS_FLAT; versions++) {
    if (strcmp(assignment->value, versions_name(versions)) == 0) {
      return versions;
    }
  }
  refuse(assignment, "all, thread, warp, block, tiled or flat");
}

static bool parse_switch(const Assignment *assignment) {
  bool is_on = strcmp(assignment->value, "on") == 0;
  if (!is_on && strcmp(assignment->value, "off") != 0) {
    refuse(assignment, "on or off");
  }
  return is_on;
}

static bool is_left_to_compiler(const Assignment *assignment) {
  return strcmp(assignment->value, "auto") == 0;
}

static uint32_t parse_block_size(const Assignment *assignment) {
  int64_t threads = 0;
  if (!tuning_parse_count(assignment->value, &threads) || threads < WARP_SIZE ||
      threads > MAX_THREADS || (threads & (threads - 1)) != 0) {
    refuse(assignment, "a power of two from 32 to 1024");
  }
  return (uint32_t)threads;
}

static uint32_t parse_items(const Assignment *assignment) {
  int64_t items = 0;
  if (!tuning_parse_count(assignment->value, &items) || items < 1 || items > MAX_ITEMS) {
    refuse(assignment, "an integer from 1 to 32");
  }
  return (uint32_t)items;
}

// A later value for a name wins, because values are handed to the runtime in order. A file's value
// for a setting that this release has dropped also comes here, and is passed over with the rest
// that the program lacks.
static void set_launch_time(const Assignment *assignment, TuningTarget target) {
  heddle_context *context = assignment->request->context;
  const char *name = assignment->name;
  LaunchTuning tuning = {.location = assignment->location};
  bool is_dropped = tuning.location.file && tuning_name_kind(name) == TUNING_NAME_COMPILE_TIME;
  if (!is_dropped && !tuning_parse_count(assignment->value, &tuning.value)) {
    const char *hint = spelling_hint(&assignment->request->scratch, name, COMPILE_TIME_NAMES,
                                     COUNT_OF(COMPILE_TIME_NAMES));
    if (*hint) {
      trap_raise(&context->trap, STATUS_REJECTED, tuning.location, "unknown tuning value '%s'%s",
                 name, hint);
    }
    refuse(assignment, "an integer that is not negative");
  }
  tuning.name = arena_string(target.arena, name, strlen(name));
  if (tuning.location.file) {
    tuning.location.file = arena_format(target.arena, "%s", tuning.location.file);
  }
  VECTOR_PUSH(target.arena, target.launch_values, tuning);
}

// Raises STATUS_REJECTED for a value that the name cannot take.
static void assign(Assignment assignment, TuningTarget target) {
  const char *name = assignment.name;
  Settings *settings = target.settings;
  if (strcmp(name, "scan") == 0) {
    settings->scan = parse_scan(&assignment);
  } else if (strcmp(name, "versions") == 0) {
    settings->versions = parse_versions(&assignment);
  } else if (strcmp(name, "block_size") == 0) {
    settings->block_size = is_left_to_compiler(&assignment) ? 0 : parse_block_size(&assignment);
  } else if (strcmp(name, "totals_block_size") == 0) {
    settings->totals_block_size =
        is_left_to_compiler(&assignment) ? 0 : parse_block_size(&assignment);
  } else if (strcmp(name, "items_per_thread") == 0) {
    settings->items_per_thread = is_left_to_compiler(&assignment) ? 0 : parse_items(&assignment);
  } else if (strcmp(name, "contract") == 0) {
    settings->never_contracts = !parse_switch(&assignment);
  } else {
    set_launch_time(&assignment, target);
  }
}

static void tuning_set(Request *request, const char *name, const char *value, Location location) {
  Compiler *compiler = compiler_of(request->context);
  TuningTarget target = {&compiler->arena, &compiler->settings, &compiler->tunings};
  assign((Assignment){request, name, value, location}, target);
}

void tuning_restore(Request *request, TuningTarget target, const char *words, Location location) {
  char *unread = arena_format(&request->scratch, "%s", words);
  for (char *value; (value = strsep(&unread, " "));) {
    const char *name = strsep(&value, "=");
    if (value && strcmp(name, "deterministic") == 0) { // The one setting that is an option.
      target.settings->deterministic = parse_on_or_off(request->scratch.trap, name, value);
    } else if (value) {
      assign((Assignment){request, name, value, location}, target);
    }
  }
}

typedef struct {
  Request request;
  const char *name;
  const char *value;
} TuningRequest;

static void set_tuning(void *data) {
  TuningRequest *tuning = data;
  const char *name = tuning->name;
  const char *value = tuning->value;
  REQUIRE_POINTER(tuning->request.context, name);
  REQUIRE_POINTER(tuning->request.context, value);
  tuning_set(&tuning->request, name, value, NOWHERE);
}

heddle_status heddle_set_tuning(heddle_context *context, const char *name, const char *value) {
  TuningRequest tuning = {.name = name, .value = value};
  return context_serve(context, &tuning.request, set_tuning);
}

typedef struct {
  Request request;
  const char *file;
  const char *text;
  size_t length;
} FileRequest;

static void parse_tuning(void *data) {
  FileRequest *source = data;
  const char *file = source->file;
  const char *text = source->text;
  REQUIRE_POINTER(source->request.context, file);
  REQUIRE_POINTER(source->request.context, text);
  TuningPairs pairs = tuning_file_read(&source->request.scratch, file, text, source->length);
  for (size_t i = 0; i < pairs.count; i++) {
    tuning_set(&source->request, pairs.at[i].name, pairs.at[i].value, pairs.at[i].location);
  }
}

heddle_status heddle_parse_tuning(heddle_context *context, const char *file, const char *text,
                                  size_t length) {
  FileRequest source = {.file = file, .text = text, .length = length};
  return context_serve(context, &source.request, parse_tuning);
}

int heddle_has_launch_tuning(const heddle_context *context) {
  return context && context->compiler && context->compiler->tunings.count > 0;
}

static LaunchTunings values_for(ProgramRequest *request) {
  const LaunchTunings lists[] = {request->program->compilation->saved_tunings,
                                 compiler_of(request->request.context)->tunings};
  LaunchTunings values = {0};
  for (size_t i = 0; i < COUNT_OF(lists); i++) {
    for (size_t k = 0; k < lists[i].count; k++) {
      VECTOR_PUSH(&request->request.scratch, &values, lists[i].at[k]);
    }
  }
  return values;
}

static bool is_among(const char *name, Names names) {
  for (size_t i = 0; i < names.count; i++) {
    if (strcmp(names.at[i], name) == 0) {
      return true;
    }
  }
  return false;
}

// Returns false for a value that is passed over, and raises an error for one that is misspelt.
static bool applies(ProgramRequest *request, LaunchTuning tuning, Names known) {
  if (is_among(tuning.name, known)) {
    return true;
  }
  if (program_passes_over(request, tuning.name, tuning.location, known)) {
    return false;
  }
  Arena *scratch = &request->request.scratch;
  Names choices = {0};
  for (size_t i = 0; i < COUNT_OF(COMPILE_TIME_NAMES); i++) {
    VECTOR_PUSH(scratch, &choices, COMPILE_TIME_NAMES[i]);
  }
  for (size_t i = 0; i < known.count; i++) {
    VECTOR_PUSH(scratch, &choices, known.at[i]);
  }
  trap_raise(scratch->trap, STATUS_REJECTED, tuning.location, "unknown tuning value '%s'%s",
             tuning.name, spelling_choices(scratch, tuning.name, choices.at, choices.count));
}

typedef struct {
  Dictionary set;
  Names list;
} KnownNames;

static bool note_tuning(Op *op, void *state) {
  KnownNames *names = state;
  const char *name = op->code == OP_TUNING ? op_value(op, LABEL_NAME)->name : NULL;
  if (name && names_add(&names->set, name)) {
    VECTOR_PUSH(names->set.map.arena, &names->list, name);
  }
  return false;
}

void tuning_check_names(ProgramRequest *request, const Module *module) {
  LaunchTunings values = values_for(request);
  KnownNames names = {.set.map.arena = &request->request.scratch};
  for (size_t i = 0; values.count > 0 && i < module->functions.count; i++) {
    walk_region(module->functions.at[i]->body, note_tuning, &names);
  }
  for (size_t i = 0; i < values.count; i++) {
    applies(request, values.at[i], names.list);
  }
}

static bool set_default(Op *op, void *state) {
  const LaunchTunings *values = state;
  for (size_t i = 0; op->code == OP_TUNING && i < values->count; i++) {
    if (strcmp(values->at[i].name, op_value(op, LABEL_NAME)->name) == 0) {
      Module *module = op->parent->function->module;
      op->operands.at[0] = module_literal(module, SCALAR_I64, (uint64_t)values->at[i].value);
    }
  }
  return false;
}

void tuning_set_defaults(ProgramRequest *request, Module *module) {
  LaunchTunings values = values_for(request);
  for (size_t i = 0; values.count > 0 && i < module->functions.count; i++) {
    walk_region(module->functions.at[i]->body, set_default, &values);
  }
}

void tuning_start_calls(ProgramRequest *request) {
  heddle_program *program = request->program;
  LaunchTunings values = values_for(request);
  for (size_t i = 0; i < values.count; i++) {
    LaunchTuning tuning = values.at[i];
    if (applies(request, tuning, program->provider->tuning_names(program)) &&
        heddle_program_tune(program, tuning.name, tuning.value) != HEDDLE_OK) {
      trap_raise_again(&program->context->trap);
    }
  }
}

const char *tuning_describe_launch_values(ProgramRequest *request, const heddle_rt_tables *tables) {
  Names known = {(const char **)tables->tuning_names, tables->tuning_count, 0};
  LaunchTunings values = values_for(request);
  Text words = {.arena = &request->request.scratch};
  for (size_t i = 0; i < values.count; i++) {
    if (is_among(values.at[i].name, known)) {
      text_format(&words, "%s%s=%" PRId64, words.length > 0 ? " " : "", values.at[i].name,
                  values.at[i].value);
    }
  }
  return text_string(&words);
}
