#include "backend/destinations.h"

typedef struct {
  Map *destinations;
  Map visited;
  uint32_t *position;
} Search;

static void trace(Search *search, const Value *buffer);

// A loop that replaces its array takes turns between two buffers, and may end in either.
static void trace_loop(Search *search, const Op *loop, size_t position) {
  trace(search, loop_inits(loop).at[position]);
  trace(search, loop_body(loop)->yields.at[position]);
}

static void trace(Search *search, const Value *buffer) {
  if (buffer->type.scalar != SCALAR_PTR || !set_add(&search->visited, buffer)) {
    return;
  }
  const Op *op = buffer->kind == VALUE_RESULT ? buffer->op : NULL;
  if (!op) {
    return;
  }
  if (op->code == OP_ALLOCATE && buffer->position == 0) {
    map_put(search->destinations, op, search->position);
  } else if (op->code == OP_IF) {
    trace(search, op->regions.at[0]->yields.at[buffer->position]);
    trace(search, op->regions.at[1]->yields.at[buffer->position]);
  } else if (op_is_loop(op)) {
    trace_loop(search, op, buffer->position);
  }
}

void find_destinations(Map *destinations, const Function *entry) {
  Search search = {destinations, .visited.arena = destinations->arena};
  for (size_t i = 0; i < entry->body->yields.count; i++) {
    search.position = ARENA_NEW(destinations->arena, uint32_t);
    *search.position = (uint32_t)i;
    trace(&search, entry->body->yields.at[i]);
  }
}
