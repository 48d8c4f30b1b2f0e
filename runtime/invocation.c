// heddle_call and heddle_result_sizes. A call that has been made before allocates only the owners
// of its results.
#include "runtime/invocation.h"

#include <stdlib.h>
#include <string.h>

static Trap *trap_of(const Invocation *invocation) {
  return &invocation->base.request.context->trap;
}

static void require_count(const Invocation *invocation, const char *verb, const char *noun,
                          size_t expected, size_t given) {
  if (given != expected) {
    trap_raise(trap_of(invocation), STATUS_FAILED, NOWHERE, "'%s' %s %zu %s%s, not %zu",
               invocation->entry->name, verb, expected, noun, expected == 1 ? "" : "s", given);
  }
}

static void check_arguments(Invocation *invocation, bool needs_elements) {
  Arena *scratch = &invocation->base.request.scratch;
  const heddle_entry *entry = invocation->entry;
  const heddle_value *arguments = invocation->arguments;
  require_count(invocation, "takes", "argument", entry->parameter_count,
                invocation->argument_count);
  for (size_t i = 0; i < entry->parameter_count; i++) {
    REQUIRE_POINTER(invocation->base.request.context, arguments);
    const heddle_binder *type = &entry->parameters[i];
    bool is_read = needs_elements || type->rank == 0;
    const char *problem =
        is_read ? tensor_problem(scratch, &arguments[i], type->scalar, type->rank)
                : tensor_shape_problem(scratch, &arguments[i], type->scalar, type->rank);
    if (!problem && is_read) {
      problem =
          tensor_gpu_problem(scratch, &arguments[i], invocation->base.request.context->runtime);
    }
    if (problem) {
      trap_raise(scratch->trap, STATUS_FAILED, NOWHERE, "argument %zu of '%s' (%s) %s", i + 1,
                 entry->name, type->declaration, problem);
    }
  }
}

static void *reserve_frame(heddle_context *context, size_t bytes) {
  if (bytes >= context->frame_bytes) {
    void *frame = trap_allocate(&context->trap, bytes + 1);
    free(context->frame);
    context->frame = frame;
    context->frame_bytes = bytes + 1;
  }
  return context->frame;
}

// Points the invocation's arrays into the context's scratch memory. Each value gets room for the
// greatest rank, which is quicker than adding up their ranks.
static void lay_out_frame(Invocation *invocation) {
  const heddle_entry *entry = invocation->entry;
  size_t argument_words = entry->parameter_count * argument_word_count(MAX_SOURCE_RANK);
  size_t result_words = entry->result_count * result_word_count(MAX_SOURCE_RANK);
  size_t bytes = (argument_words + result_words) * sizeof(uint64_t) +
                 entry->parameter_count * sizeof(Donation) +
                 entry->result_count * (sizeof(Destination) + sizeof(heddle_value));
  invocation->argument_words = reserve_frame(invocation->base.request.context, bytes);
  invocation->result_words = invocation->argument_words + argument_words;
  invocation->donations = (Donation *)(invocation->result_words + result_words);
  invocation->destinations = (Destination *)(invocation->donations + entry->parameter_count);
  invocation->made = (heddle_value *)(invocation->destinations + entry->result_count);
  for (size_t i = 0; i < entry->result_count; i++) {
    invocation->made[i].owner = NULL;
  }
}

static size_t entry_number(const Invocation *invocation) {
  return (size_t)(invocation->entry - invocation->base.program->entries);
}

static bool run_code(heddle_rt_call *call, const Invocation *invocation, const RuntimeCode *code) {
  runtime_use_code(call, &invocation->base.program->residence, code);
  return code->run(call, invocation->argument_words, invocation->result_words) == 0;
}

static RuntimeCode select_code(const Invocation *invocation) {
  heddle_program *program = invocation->base.program;
  return program->provider->select(program, entry_number(invocation), invocation->argument_words);
}

static bool has_doubtful_argument(const Runtime *runtime, const Invocation *invocation) {
  for (size_t i = 0; i < invocation->argument_count; i++) {
    const heddle_owner *owner = invocation->arguments[i].owner;
    if (owner && owner->written_by > 0 && runtime_may_have_failed_by(runtime, owner->written_by)) {
      return true;
    }
  }
  return false;
}

static void call_on_device(heddle_rt_call *call, void *data) {
  Invocation *invocation = data;
  // A call that will wait anyway starts by waiting, and so never runs on what a failed one has
  // left.
  if (results_are_awaited(invocation) && failure_is_possible(call) && !failure_wait(call)) {
    return;
  }
  if (!arguments_import(call, invocation)) {
    return;
  }
  RuntimeCode code = select_code(invocation);
  call->has_doubtful_argument =
      failure_is_possible(call) && has_doubtful_argument(call->runtime, invocation);
  results_offer_buffers(call, invocation);
  if (run_code(call, invocation, &code)) {
    results_deliver(call, invocation);
    return;
  }
  // A kernel is compiled when it is first launched. If a variant's cannot be, other code is
  // selected from then on, and can start afresh unless an argument may have been overwritten.
  Status status = call->runtime->failure.status;
  invocation->has_other_code = (status == STATUS_REJECTED || status == STATUS_INTERNAL) &&
                               !call->donations && select_code(invocation).run != code.run;
}

static void require_on_host(const Invocation *invocation, const heddle_value *values,
                            size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tensor_is_on_device(&values[i])) {
      trap_raise(trap_of(invocation), STATUS_REJECTED, NOWHERE,
                 "the interpreter has no device memory");
    }
  }
}

static void call_on_interpreter(Invocation *invocation) {
  heddle_program *program = invocation->base.program;
  Arena *scratch = &invocation->base.request.scratch;
  if (!program->provider->interpret) {
    trap_raise(scratch->trap, STATUS_REJECTED, NOWHERE, "the interpreter cannot run compiled code");
  }
  require_on_host(invocation, invocation->arguments, invocation->argument_count);
  require_on_host(invocation, invocation->results, invocation->result_count);
  heddle_value *arguments = ARENA_ARRAY(scratch, heddle_value, invocation->argument_count);
  for (size_t i = 0; i < invocation->argument_count; i++) {
    arguments[i] = invocation->arguments[i];
    arguments[i].data = tensor_dense_data(scratch, &arguments[i]);
  }
  heddle_value *results = ARENA_ARRAY(scratch, heddle_value, invocation->result_count);
  program->provider->interpret(program, scratch, entry_number(invocation), arguments, results);
  results_deliver_on_host(invocation, results);
}

static void call(void *data) {
  Invocation *invocation = data;
  heddle_context *context = invocation->base.request.context;
  const heddle_value *results = invocation->results;
  invocation->entry = program_find_entry(&invocation->base, invocation->name);
  check_arguments(invocation, true);
  require_count(invocation, "gives", "result", invocation->entry->result_count,
                invocation->result_count);
  if (invocation->result_count > 0) {
    REQUIRE_POINTER(context, results);
  }
  results_check_buffers(invocation);
  lay_out_frame(invocation);
  if (context->interprets) {
    call_on_interpreter(invocation);
  } else {
    runtime_call(context_runtime(context), invocation->entry->name, call_on_device, invocation);
  }
}

heddle_status heddle_call(heddle_program *program, const char *entry, const heddle_value *arguments,
                          size_t argument_count, heddle_value *results, size_t result_count) {
  Invocation invocation = {.name = entry,
                           .arguments = arguments,
                           .argument_count = argument_count,
                           .results = results,
                           .result_count = result_count};
  heddle_status status = program_serve(program, &invocation.base, call);
  if (invocation.has_other_code) {
    status = program_serve(program, &invocation.base, call);
  }
  for (size_t i = 0; invocation.made && i < result_count; i++) {
    if (invocation.made[i].owner && status == HEDDLE_OK) {
      results[i] = invocation.made[i];
    } else if (invocation.made[i].owner) {
      heddle_value_release(&invocation.made[i]);
    }
  }
  return status;
}

typedef struct {
  Invocation invocation;
  int64_t *sizes;
  size_t size_count;
} SizeRequest;

static void compute_sizes(heddle_rt_call *call, void *data) {
  SizeRequest *request = data;
  Invocation *invocation = &request->invocation;
  heddle_program *program = invocation->base.program;
  RuntimeCode code = program->provider->select_sizes(program, entry_number(invocation));
  if (arguments_describe(call, invocation) && run_code(call, invocation, &code) &&
      request->size_count > 0) {
    memcpy(request->sizes, invocation->result_words, request->size_count * sizeof(int64_t));
  }
}

static void find_result_sizes(void *data) {
  SizeRequest *request = data;
  Invocation *invocation = &request->invocation;
  heddle_context *context = invocation->base.request.context;
  const int64_t *sizes = request->sizes;
  invocation->entry = program_find_entry(&invocation->base, invocation->name);
  check_arguments(invocation, false);
  size_t axes = 0;
  for (size_t i = 0; i < invocation->entry->result_count; i++) {
    axes += invocation->entry->results[i].rank;
  }
  require_count(invocation, "gives", "size", axes, request->size_count);
  if (axes > 0) {
    REQUIRE_POINTER(context, sizes);
  }
  lay_out_frame(invocation);
  runtime_call(context_runtime(context), NULL, compute_sizes, request);
}

heddle_status heddle_result_sizes(heddle_program *program, const char *entry,
                                  const heddle_value *arguments, size_t argument_count,
                                  int64_t *sizes, size_t size_count) {
  SizeRequest request = {
      .invocation = {.name = entry, .arguments = arguments, .argument_count = argument_count},
      .sizes = sizes,
      .size_count = size_count};
  return program_serve(program, &request.invocation.base, find_result_sizes);
}
