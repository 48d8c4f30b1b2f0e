// Every name that a tuning value has had in any release. It tells a name that was right when a
// tuning file was written, and that a program no longer has, from one that is misspelt.
#ifndef HEDDLE_SUPPORT_TUNING_NAMES_H
#define HEDDLE_SUPPORT_TUNING_NAMES_H

typedef enum {
  TUNING_NAME_UNKNOWN,
  TUNING_NAME_COMPILE_TIME,
  TUNING_NAME_LAUNCH_TIME
} TuningNameKind;

TuningNameKind tuning_name_kind(const char *name);

#endif
