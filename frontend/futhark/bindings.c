// Binds Futhark's names to values, and looks them up, which is when a lazy statement is emitted.
#include "frontend/futhark/importer.h"

#include "frontend/source.h"
#include "ir/guards.h"
#include "ir/syntax.h"

#include <string.h>

typedef struct Binding {
  Value *value;           // Null if it is erased, or lazy and not yet used.
  Op *assertion;          // If the name is the certificate that an assertion gives, that assertion.
  const Statement *lazy;  // If not null, it is emitted only where it is used.
  Values guards;          // Of the lazy statement.
  const Region *home;     // Where the lazy statement was written.
  struct Binding *source; // Of the array that it is a view of, if any.
} Binding;

typedef struct {
  Binding *binding;
  Region *region;
} BindingPlacement;

void import_error(const Importer *importer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(importer->scratch, format, arguments);
  va_end(arguments);
  trap_raise(importer->scratch->trap, STATUS_REJECTED, importer->builder.attributes.location, "%s",
             message);
}

static Region *enclosing(const Region *region) {
  return region->parent ? region->parent->parent : NULL;
}

// Whether the binding is lazy, and has not been emitted anywhere that the region `at` can see.
static bool is_missing(const Binding *binding, const Region *at) {
  if (!binding->lazy || !binding->value) {
    return binding->lazy != NULL;
  }
  while (at && at != value_region(binding->value)) {
    at = enclosing(at);
  }
  return at == NULL;
}

// Where to emit a lazy statement that is used in `at`: in the innermost branch or sequential loop
// between the two. A statement that may allocate stays outside every op that repeats.
static Region *region_for(const Binding *binding, Region *at) {
  Form form = binding->lazy->form;
  bool may_allocate = form == FORM_RESHAPE || form == FORM_IOTA || form == FORM_SCRATCH;
  Region *chosen = NULL;
  for (; at != binding->home; at = enclosing(at)) {
    Opcode code = at->parent->code;
    if (may_allocate && op_has_trait(at->parent, TRAIT_REPEATS)) {
      chosen = NULL;
    } else if (!chosen &&
               (code == OP_IF || code == OP_MATCH || code == OP_FOR || code == OP_WHILE)) {
      chosen = at;
    }
  }
  return chosen ? chosen : at;
}

// Gives the value the readable part of a Futhark name: "lhs" of "+_lhs_7", and "d" of "d<{(+) n
// m}>_5".
static void name_value(Importer *importer, Value *value, const char *name) {
  if (value->name || value_is_constant(value)) {
    return;
  }
  const char *expression = strstr(name, "<{");
  const char *end = expression ? expression : strrchr(name, '_');
  Text hint = {.arena = &importer->builder.module->arena};
  for (; name < end; name++) {
    if (is_name_character(*name) && (*name != '_' || hint.length > 0)) {
      text_append_bytes(&hint, name, 1);
    }
  }
  value->name = hint.length > 0 ? text_string(&hint) : NULL;
}

// Emits a lazy statement at the end of the chosen region. The ops around the cursor have not joined
// their regions yet, so that is just before them.
static void emit_placed(Importer *importer, BindingPlacement placement) {
  const Statement *statement = placement.binding->lazy;
  Builder *builder = &importer->builder;
  Builder at_use = *builder;
  builder->region = placement.region;
  builder->attributes.location = statement->location;
  count_statement(importer);
  const FutharkVariable *variable = &statement->pattern.at[0];
  builder->guards = placement.binding->guards;
  Value *array = import_value(importer, statement);
  builder->guards = NO_VALUES;
  array = conform(importer, array, variable->type);
  name_value(importer, array, variable->name);
  placement.binding->value = array;
  *builder = at_use;
}

// Emits a lazy statement, after the lazy ones that it is a view of. That chain may have any length,
// so a loop follows it. The depth is limited for malformed text, such as a view of itself, which
// would recurse through an operand.
static void emit_lazy(Importer *importer, Binding *binding) {
  if (++importer->depth > MAX_NESTING) {
    import_error(importer, "views are nested more than %d deep", MAX_NESTING);
  }
  VECTOR(BindingPlacement) chain = {0};
  Region *region = importer->builder.region;
  for (; binding && is_missing(binding, region); binding = binding->source) {
    region = region_for(binding, region);
    VECTOR_PUSH(importer->scratch, &chain, (BindingPlacement){binding, region});
  }
  for (size_t i = chain.count; i-- > 0;) {
    emit_placed(importer, chain.at[i]);
  }
  importer->depth--;
}

Value *lookup(Importer *importer, FutharkOperand operand) {
  if (!operand.name) {
    return operand.literal;
  }
  Binding *binding = scope_find(&importer->values, operand.name);
  if (!binding) {
    import_error(importer, "unknown value '%s'", operand.name);
  }
  if (is_missing(binding, importer->builder.region)) {
    emit_lazy(importer, binding);
  }
  return binding->value;
}

Value *lookup_data(Importer *importer, FutharkOperand operand) {
  Value *value = lookup(importer, operand);
  if (!value) {
    import_error(importer, "expected a scalar or an array, found '%s'",
                 operand.name ? operand.name : "()");
  }
  return value;
}

Values lookup_all(Importer *importer, FutharkOperands operands) {
  Values values = NO_VALUES;
  for (size_t i = 0; i < operands.count; i++) {
    Value *value = lookup(importer, operands.at[i]);
    if (value) {
      VECTOR_PUSH(importer->scratch, &values, value);
    }
  }
  return values;
}

Values take_values(const Importer *importer, Values *values, size_t count) {
  if (count > values->count) {
    import_error(importer, "this has fewer values than its types call for");
  }
  Values taken = values_slice(*values, 0, count);
  *values = values_drop(*values, count);
  return taken;
}

static void expect_written_rank(const Importer *importer, const Value *value, WrittenType type) {
  if (value->type.scalar != type.scalar || value_rank(value) != type.sizes.count) {
    Type written = {type.scalar, values_repeat(importer->scratch, NULL, type.sizes.count)};
    import_error(importer, "expected %s, found %s", type_describe(importer->scratch, written),
                 type_describe(importer->scratch, value->type));
  }
}

Value *conform(Importer *importer, Value *array, WrittenType type) {
  expect_written_rank(importer, array, type);
  Values shape = values_copy(importer->scratch, array->type.sizes);
  for (size_t axis = 0; axis < shape.count; axis++) {
    Value *size = lookup(importer, type.sizes.at[axis]);
    shape.at[axis] = size ? size : shape.at[axis];
  }
  if (values_equal(shape, array->type.sizes)) {
    return array;
  }
  return emit_with(&importer->builder, OP_COERCE, VALUES(array), LABEL_SHAPE, shape);
}

static void add_binding(Importer *importer, const char *name, Binding binding) {
  Binding *stored = ARENA_NEW(importer->scratch, Binding);
  *stored = binding;
  scope_bind(&importer->values, name, stored);
}

void bind_name(Importer *importer, const char *name, Value *value) {
  add_binding(importer, name, (Binding){.value = value});
  if (value) {
    name_value(importer, value, name);
  }
}

void bind_certificate(Importer *importer, const char *name, Op *assertion) {
  add_binding(importer, name, (Binding){.assertion = assertion});
}

Values certificate_tokens(Importer *importer, const Statement *statement) {
  Ops assertions = {0};
  for (size_t i = 0; i < statement->certificates.count; i++) {
    const Binding *binding = scope_find(&importer->values, statement->certificates.at[i]);
    if (!binding || !binding->assertion) {
      return NO_VALUES;
    }
    VECTOR_PUSH(importer->scratch, &assertions, binding->assertion);
  }
  Values tokens = NO_VALUES;
  for (size_t i = 0; i < assertions.count; i++) {
    tokens =
        guards_union(&importer->builder.module->arena, tokens, VALUES(op_token(assertions.at[i])));
  }
  return tokens;
}

void bind_lazy(Importer *importer, const Statement *statement) {
  const char *source = statement->operands.count > 0 ? statement->operands.at[0].name : NULL;
  Binding binding = {.lazy = statement,
                     .guards = certificate_tokens(importer, statement),
                     .home = importer->builder.region,
                     .source = source ? scope_find(&importer->values, source) : NULL};
  add_binding(importer, statement->pattern.at[0].name, binding);
}

// Where one pattern binds both a size and an array of that size, makes the size's name stand for
// the array's own size. That saves a coerce, and usually leaves the separate scalar unused.
static void bind_sizes(Importer *importer, Dictionary *siblings, WrittenType type, Value *array) {
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    const char *name = type.sizes.at[axis].name;
    if (name && dictionary_get(siblings, name, strlen(name))) {
      bind_name(importer, name, value_size(array, axis));
      dictionary_put(siblings, name, strlen(name), NULL);
    }
  }
}

void bind_variables(Importer *importer, FutharkVariables variables, Values values) {
  Dictionary siblings = {.map.arena = importer->scratch};
  for (size_t i = 0; i < variables.count; i++) {
    const FutharkVariable *variable = &variables.at[i];
    Value *value = variable->type.is_erased ? NULL : take_values(importer, &values, 1).at[0];
    bind_name(importer, variable->name, value);
    if (variables.count > 1) {
      dictionary_put(&siblings, variable->name, strlen(variable->name), value);
    }
  }
  if (values.count > 0) {
    import_error(importer, "this has more values than its types call for");
  }
  for (size_t i = 0; i < variables.count; i++) {
    const FutharkVariable *variable = &variables.at[i];
    Value *value = lookup(importer, (FutharkOperand){.name = variable->name});
    if (!value) {
      continue;
    }
    expect_written_rank(importer, value, variable->type);
    if (value_is_array(value)) {
      bind_sizes(importer, &siblings, variable->type, value);
      bind_name(importer, variable->name, conform(importer, value, variable->type));
    }
  }
}

Values import_lambda(Importer *importer, const Lambda *lambda, Values arguments) {
  size_t mark = scope_enter(&importer->values);
  bind_variables(importer, lambda->parameters, arguments);
  Values results = import_body(importer, &lambda->body);
  scope_leave(&importer->values, mark);
  return results;
}
