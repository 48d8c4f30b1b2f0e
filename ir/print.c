// Prints one op a statement, with a type on every binder. Printing, parsing and printing again
// gives the same text: each name is unique in its function, and so is its own hint the next time.
#include "ir/print.h"

#include "ir/syntax.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
  Map of;           // From a value or a function to its name.
  Dictionary taken; // From a name to the last number that was put after it.
  size_t unnamed_count;
} PrintedNames;

typedef struct {
  Text *text;
  PrintedNames functions;
  PrintedNames values;
  size_t depth;
  bool is_unchecked; // Whether an #[unchecked] covers what is being printed.
} Printer;

static PrintedNames names_new(Arena *arena) {
  return (PrintedNames){.of.arena = arena, .taken.map.arena = arena};
}

static bool is_taken(const PrintedNames *names, const char *name) {
  return dictionary_get(&names->taken, name, strlen(name)) != NULL;
}

// The nearest thing to the hint that the grammar allows as a name.
static const char *valid_name(Arena *arena, const char *hint) {
  Text name = {.arena = arena};
  if (is_digit(*hint)) {
    text_append(&name, "v");
  }
  for (; *hint; hint++) {
    text_append_bytes(&name, is_name_character(*hint) ? hint : "_", 1);
  }
  if (name.length == 0 || strcmp(text_string(&name), "_") == 0) {
    return "v";
  }
  if (is_reserved_word(name.bytes, name.length)) {
    text_append(&name, "_");
  }
  return text_string(&name);
}

static const char *claim_name(PrintedNames *names, const void *key, const char *hint) {
  Arena *arena = names->of.arena;
  const char *stem = valid_name(arena, hint);
  size_t *last_number = dictionary_get(&names->taken, stem, strlen(stem));
  const char *name = stem;
  while (last_number && is_taken(names, name)) {
    name = arena_format(arena, "%s_%zu", stem, ++*last_number);
  }
  dictionary_put(&names->taken, name, strlen(name), ARENA_NEW(arena, size_t));
  map_put(&names->of, key, (void *)name);
  return name;
}

// A value is named when it first appears, so that even IR that does not verify can be printed.
static const char *value_name(Printer *printer, const Value *value) {
  PrintedNames *names = &printer->values;
  const char *name = map_get(&names->of, value);
  if (name) {
    return name;
  }
  const char *hint = value->name;
  if (!hint) {
    const char *stem = value->kind == VALUE_SIZE ? "n" : "v";
    hint = arena_format(names->of.arena, "%s%zu", value_is_token(value) ? "t" : stem,
                        names->unnamed_count++);
  }
  return claim_name(names, value, hint);
}

static const char *function_name(Printer *printer, const Function *function) {
  const char *name = map_get(&printer->functions.of, function);
  return name ? name : claim_name(&printer->functions, function, function->name);
}

static void put(Printer *printer, const char *string) {
  text_append(printer->text, string);
}

static void new_line(Printer *printer) {
  text_format(printer->text, "\n%*s", (int)(2 * printer->depth), "");
}

static void print_string(Printer *printer, const char *bytes, size_t length) {
  put(printer, "\"");
  for (size_t i = 0; i < length; i++) {
    unsigned char byte = (unsigned char)bytes[i];
    if (byte == '"' || byte == '\\') {
      text_format(printer->text, "\\%c", byte);
    } else if (byte == '\n') {
      put(printer, "\\n");
    } else if (byte < ' ') {
      text_format(printer->text, "\\u%04x", byte);
    } else {
      text_append_bytes(printer->text, bytes + i, 1);
    }
  }
  put(printer, "\"");
}

static void print_value(Printer *printer, const Value *value) {
  switch (value->kind) {
  case VALUE_LITERAL:
    literal_print(printer->text, value);
    break;
  case VALUE_STRING:
    print_string(printer, value->name, value->bits);
    break;
  case VALUE_TYPE:
    put(printer, scalar_name(value->type.scalar));
    break;
  case VALUE_RESULT:
  case VALUE_PARAMETER:
  case VALUE_SIZE:
  case VALUE_TOKEN:
    put(printer, value_name(printer, value));
    break;
  }
}

static void print_binder(Printer *printer, const Value *value) {
  print_value(printer, value);
  put(printer, ": ");
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    put(printer, "[");
    print_value(printer, value_size(value, axis));
    put(printer, "]");
  }
  put(printer, scalar_name(value->type.scalar));
}

static void print_list(Printer *printer, Values values,
                       void (*print_item)(Printer *printer, const Value *value)) {
  for (size_t i = 0; i < values.count; i++) {
    put(printer, i > 0 ? ", " : "");
    print_item(printer, values.at[i]);
  }
}

// Leaves `is_unchecked` as it is for the code that the attributes cover.
static void print_attributes(Printer *printer, Attributes attributes) {
  bool is_unchecked = attributes.flags & FLAG_UNCHECKED;
  if (is_unchecked != printer->is_unchecked) {
    put(printer, is_unchecked ? "#[unchecked] " : "#[checked] ");
    printer->is_unchecked = is_unchecked;
  }
  unsigned flags = attributes.flags & ~(unsigned)FLAG_UNCHECKED;
#define X(name, spelling, bit) put(printer, (flags & FLAG_##name) ? "#[" spelling "] " : "");
  FLAGS(X)
#undef X
  Location location = attributes.location;
  if ((flags & FLAG_LOCATED) && location.file) {
    put(printer, "#[loc(");
    print_string(printer, location.file, strlen(location.file));
    text_format(printer->text, ", %" PRIu32 ", %" PRIu32 ")] ", location.line, location.column);
  }
  if (attributes.hints) {
    text_format(printer->text, "%s ", attributes.hints);
  }
}

static void print_op(Printer *printer, const Op *op);

static void print_block(Printer *printer, const Region *region) {
  put(printer, "{");
  printer->depth++;
  FOR_EACH_OP (op, region) {
    new_line(printer);
    print_op(printer, op);
  }
  new_line(printer);
  put(printer, region->yields.count > 0 ? "yield " : "yield");
  print_list(printer, region->yields, print_value);
  printer->depth--;
  new_line(printer);
  put(printer, "}");
}

static void print_region(Printer *printer, const Op *op, size_t position) {
  bool is_last = position + 1 == op->regions.count;
  if (is_last && (op->code == OP_IF || op->code == OP_MATCH)) {
    put(printer, " else");
  } else if (is_last && op->code == OP_WHILE) {
    put(printer, " do");
  }
  const Region *region = op->regions.at[position];
  if (region->parameters.count > 0) {
    put(printer, " |");
    print_list(printer, region->parameters, print_binder);
    put(printer, "|");
  }
  put(printer, " ");
  print_block(printer, region);
}

static void print_guards(Printer *printer, const Op *op) {
  put(printer, op->guards.count > 0 ? "; guards: " : "");
  print_list(printer, op->guards, print_value);
}

static void print_application(Printer *printer, const Op *op) {
  if (op->code == OP_INDEX && op_inputs(op).count == 1) {
    print_value(printer, op->operands.at[0]);
    put(printer, "[");
    print_list(printer, op_group(op, LABEL_AT), print_value);
    print_guards(printer, op);
    put(printer, "]");
    return;
  }
  const OpInfo *info = opcode_info(op->code);
  put(printer, op->callee ? function_name(printer, op->callee) : info->name);
  put(printer, "(");
  print_list(printer, op_inputs(op), print_value);
  for (size_t i = 0; i < MAX_LABELS && info->labels[i] != LABEL_NONE; i++) {
    Values group = op_group(op, info->labels[i]);
    if (group.count > 0) {
      text_format(printer->text, "; %s: ", label_name(info->labels[i]));
      print_list(printer, group, print_value);
    }
  }
  print_guards(printer, op);
  put(printer, ")");
}

static void print_op(Printer *printer, const Op *op) {
  bool was_unchecked = printer->is_unchecked;
  print_attributes(printer, op->attributes);
  if (!op->callee && op->code != OP_INDEX && is_taken(&printer->functions, op_name(op))) {
    put(printer, "#[builtin] ");
  }
  print_list(printer, op->results, print_binder);
  if (op->token) {
    put(printer, op->results.count > 0 ? ", " : "");
    print_value(printer, op->token);
    put(printer, ": token");
  }
  put(printer, op->results.count > 0 || op->token ? " = " : "");
  print_application(printer, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    print_region(printer, op, i);
  }
  printer->is_unchecked = was_unchecked;
}

static size_t count_mentions(Values arrays, const Value *size) {
  size_t count = 0;
  for (size_t i = 0; i < arrays.count; i++) {
    for (size_t axis = 0; axis < value_rank(arrays.at[i]); axis++) {
      count += value_size(arrays.at[i], axis) == size;
    }
  }
  return count;
}

static void print_results(Printer *printer, Values results) {
  for (size_t i = 0; i < results.count; i++) {
    const Value *result = results.at[i];
    put(printer, i > 0 ? ", " : " -> ");
    for (size_t axis = 0; axis < value_rank(result); axis++) {
      const Value *size = value_size(result, axis);
      put(printer, "[");
      if (value_owns_size(result, axis) && !size->name && count_mentions(results, size) == 1) {
        put(printer, "?");
      } else {
        print_value(printer, size);
      }
      put(printer, "]");
    }
    put(printer, scalar_name(result->type.scalar));
  }
}

static void print_function(Printer *printer, const Function *function) {
  printer->values = names_new(printer->text->arena);
  printer->is_unchecked = false;
  if (function->level != LEVEL_SOURCE) {
    text_format(printer->text, "#[level(%s)] ", level_name(function->level));
  }
  if (function->threads > 0) {
    text_format(printer->text, "#[kernel(%" PRIu32 ")] ", function->threads);
  }
  const char *name = function_name(printer, function);
  if (strcmp(name, function->name) != 0) {
    put(printer, "#[name(");
    print_string(printer, function->name, strlen(function->name));
    put(printer, ")] ");
  }
  print_attributes(printer, function->attributes);
  text_format(printer->text, "%s %s(", function->is_entry ? "entry" : "fn", name);
  print_list(printer, function->body->parameters, print_binder);
  put(printer, ")");
  print_results(printer, function->results);
  put(printer, " ");
  print_block(printer, function->body);
  put(printer, "\n");
}

void print_module(Text *text, const Module *module) {
  Printer printer = {.text = text, .functions = names_new(text->arena)};
  // Any function may shadow an op, so all are named first.
  for (size_t i = 0; i < module->functions.count; i++) {
    function_name(&printer, module->functions.at[i]);
  }
  for (size_t i = 0; i < module->functions.count; i++) {
    put(&printer, i > 0 ? "\n" : "");
    print_function(&printer, module->functions.at[i]);
  }
}
