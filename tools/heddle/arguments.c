// An entry's arguments, from the command line or from stdin.
#include "support/text.h"
#include "tools/heddle/job.h"
#include "tools/heddle/values/values.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

// Such as "main(xs: [n]i32, k: i64)".
static const char *describe_entry(Job *job, const heddle_entry *entry) {
  Text text = {.arena = &job->arena};
  text_format(&text, "%s(", entry->name);
  for (size_t i = 0; i < entry->parameter_count; i++) {
    text_format(&text, "%s%s", i > 0 ? ", " : "", entry->parameters[i].declaration);
  }
  text_append(&text, ")");
  return text_string(&text);
}

static const char *describe_count(Job *job, const heddle_entry *entry) {
  size_t count = entry->parameter_count;
  return arena_format(&job->arena, "%s takes %zu argument%s", describe_entry(job, entry), count,
                      count == 1 ? "" : "s");
}

static heddle_value read_bytes(Job *job, const char *path, const heddle_binder *parameter) {
  if (parameter->scalar != HEDDLE_U8 || parameter->rank != 1) {
    trap_raise(&job->trap, STATUS_FAILED, NOWHERE,
               "@%s gives a file's bytes, as [n]u8, but the parameter is %s", path,
               parameter->declaration);
  }
  SourceFile file = read_source(&job->arena, path);
  int64_t *size = ARENA_NEW(&job->arena, int64_t);
  *size = (int64_t)file.length;
  return (heddle_value){.scalar = HEDDLE_U8, .rank = 1, .sizes = size, .data = file.bytes};
}

static heddle_value read_only_value(ValueReader *reader, const heddle_binder *parameter,
                                    bool is_npy) {
  reader->parameter = parameter;
  heddle_value value = is_npy ? read_npy(reader) : read_value(reader, parameter);
  if (reader_has_more(reader)) {
    reader_fail(reader, reader->at, "expected one value in each argument, but there is more");
  }
  return value;
}

// Such as [4][5]f32. No value has a letter straight after its last bracket.
static bool is_array_type(const char *word) {
  const char *bracket = strrchr(word, ']');
  return word[0] == '[' && bracket && isalpha((unsigned char)bracket[1]) && !strchr(word, ',');
}

// Gives an array that has sizes and no elements.
static heddle_value read_array_type(ValueReader *reader, const heddle_binder *parameter) {
  reader->parameter = parameter;
  VECTOR(int64_t) sizes = {0};
  while (reader_accept(reader, "[")) {
    VECTOR_PUSH(reader->arena, &sizes, reader_take_size(reader));
    if (!reader_accept(reader, "]")) {
      reader_fail(reader, reader->at, "expected ']'");
    }
  }
  Scalar scalar = SCALAR_BOOL;
  if (!scalar_from_name(reader->at, (size_t)(reader->end - reader->at), &scalar)) {
    reader_fail(reader, reader->at, "expected a scalar type");
  }
  heddle_value value = {.scalar = (heddle_scalar)scalar, .rank = sizes.count, .sizes = sizes.at};
  reader_check_type(reader, reader->source.bytes, &value);
  return value;
}

// No value starts with a slash or ends in a suffix such as .txt, so this never hides one.
static bool names_a_file(const char *word) {
  const char *point = strrchr(word, '.');
  bool has_file_suffix = point && isalpha((unsigned char)point[1]) && !has_suffix(word, ".inf") &&
                         !has_suffix(word, ".nan");
  return (has_file_suffix || strchr(word, '/')) && access(word, F_OK) == 0;
}

static heddle_value read_word(Job *job, size_t index, const heddle_binder *parameter) {
  const char *word = job->options.arguments.at[index];
  if (word[0] == '@') {
    return read_bytes(job, word + 1, parameter);
  }
  if (has_suffix(word, ".npy")) {
    ValueReader reader = reader_new(&job->arena, read_source(&job->arena, word));
    return read_only_value(&reader, parameter, true);
  }
  if (names_a_file(word)) {
    trap_raise(&job->trap, STATUS_FAILED, NOWHERE,
               "'%s' is a file, not a value: send its values to stdin, or pass its bytes as @%s",
               word, word);
  }
  SourceFile source = {arena_format(&job->arena, "<argument %zu>", index + 1), word, strlen(word)};
  VECTOR_PUSH(&job->arena, &job->sources, source);
  ValueReader reader = reader_new(&job->arena, source);
  if (!is_array_type(word)) {
    return read_only_value(&reader, parameter, false);
  }
  if (job->options.command == COMMAND_RUN) {
    reader_fail(&reader, word, "this is only a type, and run needs the elements");
  }
  return read_array_type(&reader, parameter);
}

static void prepare_stdin(Job *job, const heddle_entry *entry) {
  if (isatty(STDIN_FILENO)) {
    fprintf(stderr, "heddle: reading the arguments of %s from stdin; end them with Ctrl-D\n",
            describe_entry(job, entry));
  }
  if (strcmp(job->options.file, "-") == 0) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "the program came from stdin, so its arguments must be on the command line");
  }
}

const heddle_value *read_arguments_from(Job *job, const heddle_entry *entry, const char *path) {
  bool is_stdin = strcmp(path, "-") == 0;
  if (is_stdin) {
    prepare_stdin(job, entry);
  }
  heddle_value *values = ARENA_ARRAY(&job->arena, heddle_value, entry->parameter_count);
  ValueReader reader = reader_new(&job->arena, job_read(job, path));
  for (size_t i = 0; i < entry->parameter_count; i++) {
    if (!reader_has_more(&reader)) {
      trap_raise(&job->trap, STATUS_FAILED, NOWHERE, "%s, but %s holds %zu",
                 describe_count(job, entry), is_stdin ? "stdin" : path, i);
    }
    values[i] = read_value(&reader, &entry->parameters[i]);
  }
  if (reader_has_more(&reader)) {
    reader_fail(&reader, reader.at, "%s, but there is more", describe_count(job, entry));
  }
  return values;
}

// Such as the word "[1," of an unquoted [1, 2].
static bool has_split_array(Words words) {
  for (size_t i = 0; i < words.count; i++) {
    if (words.at[i][0] == '[' && has_suffix(words.at[i], ",")) {
      return true;
    }
  }
  return false;
}

const heddle_value *read_arguments(Job *job, const heddle_entry *entry) {
  size_t given = job->options.arguments.count;
  heddle_value *values = ARENA_ARRAY(&job->arena, heddle_value, entry->parameter_count);
  if (given == 0 && entry->parameter_count > 0) {
    return read_arguments_from(job, entry, "-");
  }
  if (given != entry->parameter_count) {
    trap_raise(&job->trap, STATUS_FAILED, NOWHERE, "%s, not %zu%s", describe_count(job, entry),
               given,
               has_split_array(job->options.arguments) ? "; put quotes around an array" : "");
  }
  for (size_t i = 0; i < given; i++) {
    values[i] = read_word(job, i, &entry->parameters[i]);
  }
  return values;
}
