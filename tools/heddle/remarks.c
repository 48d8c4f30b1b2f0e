// Remarks on stderr, in the form of diagnostics, and in a file, as YAML.
#include "tools/heddle/job.h"

#include <regex.h>
#include <yaml.h>

static void print_matching(Job *job, Option option, bool is_missed) {
  const char *pattern = option_value(&job->options, option, NULL);
  if (!pattern) {
    return;
  }
  regex_t passes;
  if (regcomp(&passes, *pattern ? pattern : ".", REG_EXTENDED | REG_NOSUB) != 0) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "'%s' is not a regular expression", pattern);
  }
  heddle_remark remark;
  for (size_t i = 0; heddle_program_remark(job->program, i, &remark); i++) {
    if ((remark.is_missed != 0) != is_missed || regexec(&passes, remark.pass, 0, NULL, 0) != 0) {
      continue;
    }
    heddle_location place = remark.location;
    if (place.file) {
      fprintf(stderr, "%s:%u:%u: ", place.file, place.line, place.column);
    }
    fprintf(stderr, "remark: %s [%s]\n", remark.message, remark.pass);
  }
  regfree(&passes);
}

// Returns false if the text is not UTF-8, or there is no memory.
static bool add_pair(yaml_document_t *document, int mapping, const char *key, const char *text) {
  int key_node =
      yaml_document_add_scalar(document, NULL, (yaml_char_t *)key, -1, YAML_ANY_SCALAR_STYLE);
  int text_node =
      yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1, YAML_ANY_SCALAR_STYLE);
  return key_node && text_node &&
         yaml_document_append_mapping_pair(document, mapping, key_node, text_node);
}

static bool add_location(yaml_document_t *document, int mapping, heddle_location place) {
  char line[16];
  char column[16];
  snprintf(line, sizeof line, "%u", place.line);
  snprintf(column, sizeof column, "%u", place.column);
  return add_pair(document, mapping, "file", place.file) &&
         add_pair(document, mapping, "line", line) && add_pair(document, mapping, "column", column);
}

static bool add_remark(yaml_document_t *document, int list, const heddle_remark *remark) {
  int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
  return mapping && yaml_document_append_sequence_item(document, list, mapping) &&
         add_pair(document, mapping, "kind", remark->is_missed ? "missed" : "done") &&
         add_pair(document, mapping, "pass", remark->pass) &&
         (!remark->location.file || add_location(document, mapping, remark->location)) &&
         add_pair(document, mapping, "message", remark->message);
}

static bool emit_remarks(const heddle_program *program, yaml_emitter_t *emitter) {
  yaml_document_t document;
  if (!yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1)) {
    return false;
  }
  int list = yaml_document_add_sequence(&document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
  bool is_built = list != 0;
  heddle_remark remark;
  for (size_t i = 0; is_built && heddle_program_remark(program, i, &remark); i++) {
    is_built = add_remark(&document, list, &remark);
  }
  if (!is_built) {
    yaml_document_delete(&document);
    return false;
  }
  // Dumping a document also deletes it.
  return yaml_emitter_dump(emitter, &document) && yaml_emitter_close(emitter);
}

static void write_yaml(Job *job, const char *path) {
  FILE *stream = job_open_output(job, path);
  yaml_emitter_t emitter;
  bool is_written = yaml_emitter_initialize(&emitter) != 0;
  if (is_written) {
    yaml_emitter_set_output_file(&emitter, stream);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    is_written = emit_remarks(job->program, &emitter);
    yaml_emitter_delete(&emitter);
  }
  if (!is_written) {
    trap_raise(&job->trap, STATUS_ENVIRONMENT, NOWHERE, "cannot write the remarks to '%s'", path);
  }
}

void report_remarks(Job *job) {
  print_matching(job, OPTION_REMARKS, false);
  print_matching(job, OPTION_REMARKS_MISSED, true);
  const char *path = option_value(&job->options, OPTION_REMARKS_OUTPUT, NULL);
  if (path) {
    write_yaml(job, path);
  }
}
