#include "backend/destinations.h"

typedef struct {
  Map *destinations;
  Map visited;
  Values pending;
  uint32_t *position;
} DestinationSearch;

static void reach(DestinationSearch *search, Value *buffer) {
  if (buffer->type.scalar == SCALAR_PTR && buffer->kind == VALUE_RESULT &&
      set_add(&search->visited, buffer)) {
    VECTOR_PUSH(search->visited.arena, &search->pending, buffer);
  }
}

static void trace(DestinationSearch *search, const Value *buffer) {
  const Op *op = buffer->op;
  if (op->code == OP_ALLOCATE && buffer->position == 0) {
    map_put(search->destinations, op, search->position);
  } else if (op->code == OP_IF) {
    reach(search, op->regions.at[0]->yields.at[buffer->position]);
    reach(search, op->regions.at[1]->yields.at[buffer->position]);
  } else if (op->code == OP_ATTEMPT) {
    reach(search, op->regions.at[0]->yields.at[buffer->position]);
  } else if (op_is_loop(op)) {
    // A loop that replaces its array takes turns between two buffers, and may end in either.
    reach(search, loop_inits(op).at[buffer->position]);
    reach(search, loop_body(op)->yields.at[buffer->position]);
  }
}

void find_destinations(Map *destinations, const Function *entry) {
  DestinationSearch search = {destinations, .visited.arena = destinations->arena};
  for (size_t i = 0; i < entry->body->yields.count; i++) {
    search.position = ARENA_NEW(destinations->arena, uint32_t);
    *search.position = (uint32_t)i;
    reach(&search, entry->body->yields.at[i]);
    while (search.pending.count > 0) {
      trace(&search, search.pending.at[--search.pending.count]);
    }
  }
}
