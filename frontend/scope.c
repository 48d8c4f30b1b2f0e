#include "frontend/scope.h"

#include <string.h>

void *scope_find(const NameScope *scope, const char *name) {
  return dictionary_get(&scope->meanings, name, strlen(name));
}

void scope_bind(NameScope *scope, const char *name, void *meaning) {
  ScopeEntry entry = {name, scope_find(scope, name)};
  VECTOR_PUSH(scope->meanings.map.arena, &scope->entries, entry);
  dictionary_put(&scope->meanings, name, strlen(name), meaning);
}

size_t scope_enter(const NameScope *scope) {
  return scope->entries.count;
}

void scope_leave(NameScope *scope, size_t mark) {
  while (scope->entries.count > mark) {
    ScopeEntry entry = scope->entries.at[--scope->entries.count];
    dictionary_put(&scope->meanings, entry.name, strlen(entry.name), entry.shadowed);
  }
}
