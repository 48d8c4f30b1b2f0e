// Every name that a tuning value has had in any release. When a tuning file has a name that the
// program lacks, this tells whether it was once right or is misspelt.
#ifndef HEDDLE_SUPPORT_TUNING_NAMES_H
#define HEDDLE_SUPPORT_TUNING_NAMES_H

typedef enum {
  TUNING_NAME_UNKNOWN,
  TUNING_NAME_COMPILE_TIME,
  TUNING_NAME_LAUNCH_TIME
} TuningNameKind;

TuningNameKind tuning_name_kind(const char *name);

#endif
