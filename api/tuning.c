#include "api/tuning.h"

#include "ir/hardware.h"
#include "ir/walk.h"
#include "support/spelling.h"
#include "support/tuning_file.h"

#include <string.h>

enum {
  MOST_THREADS = 1024,
  MOST_ITEMS = 32
};

static const char *const COMPILE_TIME_NAMES[] = {"scan", "versions", "block_size",
                                                 "items_per_thread", "contract"};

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
      threads > MOST_THREADS || (threads & (threads - 1)) != 0) {
    refuse(assignment, "a power of two from 32 to 1024");
  }
  return (uint32_t)threads;
}

static uint32_t parse_items(const Assignment *assignment) {
  int64_t items = 0;
  if (!tuning_parse_count(assignment->value, &items) || items < 1 || items > MOST_ITEMS) {
    refuse(assignment, "an integer from 1 to 32");
  }
  return (uint32_t)items;
}

// A later value for a name wins, because values are handed to the runtime in order.
static void set_launch_time(const Assignment *assignment) {
  heddle_context *context = assignment->request->context;
  Compiler *compiler = compiler_of(context);
  const char *name = assignment->name;
  LaunchTuning tuning = {.location = assignment->location};
  if (!tuning_parse_count(assignment->value, &tuning.value)) {
    const char *hint = spelling_hint(&assignment->request->scratch, name, COMPILE_TIME_NAMES,
                                     COUNT_OF(COMPILE_TIME_NAMES));
    if (*hint) {
      trap_raise(&context->trap, STATUS_REJECTED, tuning.location, "unknown tuning value '%s'%s",
                 name, hint);
    }
    refuse(assignment, "an integer that is not negative");
  }
  tuning.name = arena_string(&compiler->arena, name, strlen(name));
  if (tuning.location.file) {
    tuning.location.file = arena_format(&compiler->arena, "%s", tuning.location.file);
  }
  VECTOR_PUSH(&compiler->arena, &compiler->tunings, tuning);
}

// Raises STATUS_REJECTED, at `location`, for a value that the name cannot take.
static void tuning_set(Request *request, const char *name, const char *value, Location location) {
  Assignment assignment = {request, name, value, location};
  Settings *settings = &compiler_of(request->context)->settings;
  if (strcmp(name, "scan") == 0) {
    settings->scan = parse_scan(&assignment);
  } else if (strcmp(name, "versions") == 0) {
    settings->versions = parse_versions(&assignment);
  } else if (strcmp(name, "block_size") == 0) {
    settings->block_size = is_left_to_compiler(&assignment) ? 0 : parse_block_size(&assignment);
  } else if (strcmp(name, "items_per_thread") == 0) {
    settings->items_per_thread = is_left_to_compiler(&assignment) ? 0 : parse_items(&assignment);
  } else if (strcmp(name, "contract") == 0) {
    settings->never_contracts = !parse_switch(&assignment);
  } else {
    set_launch_time(&assignment);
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

typedef struct {
  Dictionary set;
  VECTOR(const char *) list;
} KnownNames;

static void add_name(KnownNames *names, const char *name) {
  if (names_add(&names->set, name)) {
    VECTOR_PUSH(names->set.map.arena, &names->list, name);
  }
}

static bool note_tuning(Op *op, void *names) {
  if (op->code == OP_TUNING) {
    add_name(names, op_value(op, LABEL_NAME)->name);
  }
  return false;
}

void tuning_check_names(Request *request, const Module *module) {
  heddle_context *context = request->context;
  const Compiler *compiler = compiler_of(context);
  if (compiler->tunings.count == 0) {
    return;
  }
  KnownNames names = {.set.map.arena = &request->scratch};
  for (size_t i = 0; i < COUNT_OF(COMPILE_TIME_NAMES); i++) {
    add_name(&names, COMPILE_TIME_NAMES[i]);
  }
  for (size_t i = 0; i < module->functions.count; i++) {
    walk_region(module->functions.at[i]->body, note_tuning, &names);
  }
  for (size_t i = 0; i < compiler->tunings.count; i++) {
    const LaunchTuning *tuning = &compiler->tunings.at[i];
    if (!dictionary_get(&names.set, tuning->name, strlen(tuning->name))) {
      trap_raise(
          &context->trap, STATUS_REJECTED, tuning->location, "unknown tuning value '%s'%s",
          tuning->name,
          spelling_choices(&request->scratch, tuning->name, names.list.at, names.list.count));
    }
  }
}

static bool set_default(Op *op, void *state) {
  const Compiler *compiler = state;
  for (size_t i = 0; op->code == OP_TUNING && i < compiler->tunings.count; i++) {
    const LaunchTuning *tuning = &compiler->tunings.at[i];
    if (strcmp(tuning->name, op_value(op, LABEL_NAME)->name) == 0) {
      Module *module = op->parent->function->module;
      op->operands.at[0] = module_literal(module, SCALAR_I64, (uint64_t)tuning->value);
    }
  }
  return false;
}

void tuning_set_defaults(Request *request, Module *module) {
  Compiler *compiler = compiler_of(request->context);
  for (size_t i = 0; compiler->tunings.count > 0 && i < module->functions.count; i++) {
    walk_region(module->functions.at[i]->body, set_default, compiler);
  }
}
