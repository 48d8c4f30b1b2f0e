// Advice for those who write .hed as they would another language.
#ifndef HEDDLE_FRONTEND_HED_SYNTAX_HINTS_H
#define HEDDLE_FRONTEND_HED_SYNTAX_HINTS_H

#include <stddef.h>

// For a word or a symbol that is out of place: an ending for the message, or else "".
const char *habit_advice(const char *text, size_t length);

#endif
