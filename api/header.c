// The C header of an ahead-of-time library: a structure for each type of array, and a function for
// each entry, which passes its arguments on to heddle_call.
#include "api/program.h"

#include "ir/syntax.h"
#include "support/text.h"

#include <string.h>

typedef struct {
  Text text;
  const char *prefix;
  Dictionary taken; // The names that have been declared.
} Header;

static const char *c_type(heddle_scalar scalar) {
  static const char *const TYPES[] = {
      [HEDDLE_BOOL] = "bool",    [HEDDLE_I8] = "int8_t",     [HEDDLE_I16] = "int16_t",
      [HEDDLE_I32] = "int32_t",  [HEDDLE_I64] = "int64_t",   [HEDDLE_U8] = "uint8_t",
      [HEDDLE_U16] = "uint16_t", [HEDDLE_U32] = "uint32_t",  [HEDDLE_U64] = "uint64_t",
      [HEDDLE_F16] = "uint16_t", [HEDDLE_BF16] = "uint16_t", [HEDDLE_F32] = "float",
      [HEDDLE_F64] = "double",
  };
  return TYPES[scalar];
}

static const char *capitals(Arena *arena, const char *word) {
  char *copy = arena_format(arena, "%s", word);
  for (char *c = copy; *c; c++) {
    *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
  }
  return copy;
}

static const char *enumerator(Header *header, heddle_scalar scalar) {
  Arena *arena = header->text.arena;
  return arena_format(arena, "HEDDLE_%s", capitals(arena, scalar_name((Scalar)scalar)));
}

static const char *array_type(Header *header, const heddle_binder *binder) {
  return arena_format(header->text.arena, "%s_%s_%zud", header->prefix,
                      scalar_name((Scalar)binder->scalar), binder->rank);
}

// Each @ in the pattern stands for the name.
static void fill_in(Text *text, const char *pattern, const char *name) {
  for (const char *mark; (mark = strchr(pattern, '@')); pattern = mark + 1) {
    text_append_bytes(text, pattern, (size_t)(mark - pattern));
    text_append(text, name);
  }
  text_append(text, pattern);
}

static void declare_array(Header *header, const heddle_binder *binder) {
  Text *text = &header->text;
  const char *type = array_type(header, binder);
  if (binder->rank == 0 || !names_add(&header->taken, type)) {
    return;
  }
  const char *element = c_type(binder->scalar);
  text_format(text, "\ntypedef struct {\n  const %s *data;\n  int64_t sizes[%zu];\n", element,
              binder->rank);
  fill_in(text,
          "  const int64_t *strides;\n  uint32_t flags;\n  heddle_owner *owner;\n} @;\n\n"
          "static inline heddle_value @_value(const @ *array) {\n",
          type);
  text_format(text,
              "  heddle_value value = {%s, %zu, array->data ? array->sizes : NULL, array->data,\n"
              "                        array->strides, array->flags, array->owner};\n",
              enumerator(header, binder->scalar), binder->rank);
  fill_in(text,
          "  return value;\n}\n\n"
          "static inline void @_from_value(@ *array, const heddle_value *value) {\n",
          type);
  text_format(text,
              "  array->data = (const %s *)value->data;\n"
              "  for (int axis = 0; axis < %zu; axis++) {\n",
              element, binder->rank);
  fill_in(text,
          "    array->sizes[axis] = value->sizes ? value->sizes[axis] : 0;\n  }\n"
          "  array->strides = value->strides;\n  array->flags = value->flags;\n"
          "  array->owner = value->owner;\n}\n\n"
          "static inline void @_release(@ *array) {\n"
          "  heddle_value value = @_value(array);\n  heddle_value_release(&value);\n"
          "  @_from_value(array, &value);\n}\n",
          type);
  names_add(&header->taken, arena_format(text->arena, "%s_value", type));
  names_add(&header->taken, arena_format(text->arena, "%s_from_value", type));
  names_add(&header->taken, arena_format(text->arena, "%s_release", type));
}

static const char *function_name(Header *header, const heddle_entry *entry) {
  Arena *arena = header->text.arena;
  char *plain = arena_format(arena, "%s_%s", header->prefix, entry->name);
  for (char *c = plain; *c; c++) {
    *c = (char)(is_name_character(*c) ? *c : '_');
  }
  const char *name = plain;
  for (unsigned i = 2; !names_add(&header->taken, name); i++) {
    name = arena_format(arena, "%s_%u", plain, i);
  }
  return name;
}

// With octal escapes for all that could end a string or a comment.
static void append_escaped(Text *text, const char *string) {
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    bool is_plain = is_name_character((char)*c) || strchr(" []:.'-", *c);
    bool is_size = *c == '?' && c[1] == ']';
    text_format(text, is_plain || is_size ? "%c" : "\\%03o", *c);
  }
}

static void write_signature(Header *header, const heddle_entry *entry) {
  Text *text = &header->text;
  text_format(text, "\nstatic inline heddle_status %s(\n    heddle_program *program",
              function_name(header, entry));
  for (size_t i = 0; i < entry->parameter_count + entry->result_count; i++) {
    bool is_result = i >= entry->parameter_count;
    size_t position = is_result ? i - entry->parameter_count : i;
    const heddle_binder *binder = &(is_result ? entry->results : entry->parameters)[position];
    const char *type = binder->rank > 0 ? array_type(header, binder) : c_type(binder->scalar);
    text_format(text, ",\n    %s %s%zu /* ", type, is_result ? "*out" : "in", position + 1);
    append_escaped(text, binder->declaration);
    text_append(text, " */");
  }
  text_append(text, ") {\n");
}

// `pointer` is C for the address of the scalar or the array's structure.
static void write_value(Header *header, const heddle_binder *binder, const char *pointer) {
  if (binder->rank > 0) {
    text_format(&header->text, "      %s_value(%s),\n", array_type(header, binder), pointer);
  } else {
    text_format(&header->text, "      {%s, 0, NULL, %s, NULL, 0, NULL},\n",
                enumerator(header, binder->scalar), pointer);
  }
}

static void write_body(Header *header, const heddle_entry *entry) {
  Text *text = &header->text;
  size_t inputs = entry->parameter_count;
  for (size_t i = 0; i < entry->result_count; i++) {
    text_format(text, "  if (!out%zu) {\n    return HEDDLE_REJECTED;\n  }\n", i + 1);
  }
  text_append(text, "  heddle_value values[] = {\n");
  for (size_t i = 0; i < inputs; i++) {
    write_value(header, &entry->parameters[i], arena_format(text->arena, "&in%zu", i + 1));
  }
  for (size_t i = 0; i < entry->result_count; i++) {
    write_value(header, &entry->results[i], arena_format(text->arena, "out%zu", i + 1));
  }
  text_append(text, "  };\n");
  for (size_t i = 0; i < inputs; i++) {
    if (entry->parameters[i].rank > 0) {
      text_format(text, "  values[%zu].sizes = in%zu.sizes;\n", i, i + 1);
    }
  }
  text_append(text, "  heddle_status status = heddle_call(program, \"");
  append_escaped(text, entry->name);
  text_format(text, "\", values, %zu, values + %zu, %zu);\n", inputs, inputs, entry->result_count);
  for (size_t i = 0; i < entry->result_count; i++) {
    if (entry->results[i].rank > 0) {
      text_format(text, "  %s_from_value(out%zu, &values[%zu]);\n",
                  array_type(header, &entry->results[i]), i + 1, inputs + i);
    }
  }
  text_append(text, "  return status;\n}\n");
}

const char *program_header(heddle_program *program, Arena *arena, const char *name) {
  Header header = {.text.arena = arena, .prefix = name, .taken.map.arena = arena};
  Text *text = &header.text;
  names_add(&header.taken, arena_format(arena, "%s_library", name));
  text_format(text, "/* Generated by heddle %s.\n *\n", heddle_version());
  fill_in(
      text,
      " * heddle_program_link makes a program of @_library. The members of an array mean what\n"
      " * those of a heddle_value do. A result whose `data` is null is made by heddle, and must\n"
      " * be released. An f16 or a bf16 is its bits. */\n"
      "#ifndef HEDDLE_LIBRARY_@_H\n#define HEDDLE_LIBRARY_@_H\n\n"
      "#include <heddle/runtime.h>\n#include <stdbool.h>\n\n"
      "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
      "extern const heddle_library @_library;\n",
      name);
  for (size_t i = 0; i < program->entry_count; i++) {
    const heddle_entry *entry = &program->entries[i];
    for (size_t k = 0; k < entry->parameter_count; k++) {
      declare_array(&header, &entry->parameters[k]);
    }
    for (size_t k = 0; k < entry->result_count; k++) {
      declare_array(&header, &entry->results[k]);
    }
  }
  for (size_t i = 0; i < program->entry_count; i++) {
    write_signature(&header, &program->entries[i]);
    write_body(&header, &program->entries[i]);
  }
  text_append(text, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
  return text_string(text);
}
