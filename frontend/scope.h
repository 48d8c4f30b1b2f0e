// Nested scopes of names, in which an inner name shadows an outer one.
#ifndef HEDDLE_FRONTEND_SCOPE_H
#define HEDDLE_FRONTEND_SCOPE_H

#include "support/map.h"
#include "support/vector.h"

typedef struct {
  const char *name;
  void *shadowed;
} ScopeEntry;

// Start one as (NameScope){.meanings.map.arena = arena}.
typedef struct {
  Dictionary meanings;
  VECTOR(ScopeEntry) entries; // Outermost first.
} NameScope;

// Null if the name is not in scope.
void *scope_find(const NameScope *scope, const char *name);
// The name must last as long as the scope.
void scope_bind(NameScope *scope, const char *name, void *meaning);
// scope_leave forgets whatever was bound since scope_enter gave the mark.
size_t scope_enter(const NameScope *scope);
void scope_leave(NameScope *scope, size_t mark);

#endif
