#include "api/jit/policy.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
  DEFAULT_VARIANT_LIMIT = 32,
  DEFAULT_FOLDER_BYTES = 256 << 20
};

static bool is_switched_off(const char *variable) {
  const char *value = getenv(variable);
  return value && strcmp(value, "off") == 0;
}

CodePolicy code_policy_default(void) {
  return (CodePolicy){.specializes = !is_switched_off("HEDDLE_SPECIALIZE"),
                      .variant_limit = DEFAULT_VARIANT_LIMIT,
                      .uses_disk = !is_switched_off("HEDDLE_CACHE"),
                      .folder_bytes = DEFAULT_FOLDER_BYTES};
}

static uint64_t parse_count(Trap *trap, const char *name, const char *value) {
  char *end = NULL;
  errno = 0;
  uint64_t count = strtoull(value, &end, 10);
  if (!isdigit((unsigned char)value[0]) || errno != 0 || *end != '\0') {
    trap_raise(trap, STATUS_REJECTED, NOWHERE, "%s is a count, not '%s'", name, value);
  }
  return count;
}

bool code_policy_set(CodePolicy *policy, Arena *arena, const char *name, const char *value) {
  if (strcmp(name, "specialize") == 0) {
    policy->specializes = parse_on_or_off(arena->trap, name, value);
  } else if (strcmp(name, "variant-limit") == 0) {
    policy->variant_limit = parse_count(arena->trap, name, value);
  } else if (strcmp(name, "cache") == 0) {
    policy->uses_disk = parse_on_or_off(arena->trap, name, value);
  } else if (strcmp(name, "cache-folder") == 0) {
    policy->folder = *value ? arena_string(arena, value, strlen(value)) : NULL;
  } else if (strcmp(name, "cache-bytes") == 0) {
    policy->folder_bytes = parse_count(arena->trap, name, value);
  } else {
    return false;
  }
  return true;
}

bool parse_on_or_off(Trap *trap, const char *name, const char *value) {
  if (strcmp(value, "on") != 0 && strcmp(value, "off") != 0) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE, "%s is on or off, not '%s'", name, value);
  }
  return strcmp(value, "on") == 0;
}
