// Programs that were compiled ahead of time, and linked into the process.
#include "runtime/handles.h"

#include <inttypes.h>

static KernelText kernel_of(const void *source, Trap *trap, uint32_t kernel) {
  (void)trap;
  const heddle_library *library = source;
  return (KernelText){library->tables->kernels[kernel].name, library->ptx[kernel]};
}

static RuntimeCode code_of(heddle_program *program, heddle_rt_entry function) {
  static const CodeSupplier SUPPLIER = {.kernel = kernel_of};
  const heddle_library *library = program->library;
  return (RuntimeCode){function, library->tables, &program->library_kernels, &SUPPLIER,
                       .source = library};
}

static RuntimeCode select_entry(heddle_program *program, size_t entry, const uint64_t *arguments) {
  (void)arguments;
  context_require_architecture(program->context, program->library->architecture);
  return code_of(program, program->library->functions[entry]);
}

static RuntimeCode select_sizes(heddle_program *program, size_t entry) {
  return code_of(program, program->library->size_functions[entry]);
}

static Names tuning_names(heddle_program *program) {
  const heddle_rt_tables *tables = program->library->tables;
  return (Names){(const char **)tables->tuning_names, tables->tuning_count, 0};
}

typedef struct {
  Request request;
  const heddle_library *library;
  heddle_program **program;
} LinkRequest;

static void link_library(void *data) {
  static const Provider PROVIDER = {
      .select = select_entry, .select_sizes = select_sizes, .tuning_names = tuning_names};
  LinkRequest *request = data;
  heddle_context *context = request->request.context;
  const heddle_library *library = request->library;
  heddle_program **program = request->program;
  REQUIRE_POINTER(context, library);
  REQUIRE_POINTER(context, program);
  if (library->abi_version != HEDDLE_ABI_VERSION) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE,
               "the library was compiled by heddle %s for version %" PRIu32
               " of the runtime's interface, and this is libheddle_rt %s with version %d; compile "
               "it again",
               library->compiler_version, library->abi_version, heddle_version(),
               HEDDLE_ABI_VERSION);
  }
  heddle_program *linked = program_new(context, &PROVIDER);
  linked->library = library;
  linked->settings = library->settings;
  linked->entries = library->entries;
  linked->entry_count = library->entry_count;
  *program = linked;
}

heddle_status heddle_program_link(heddle_context *context, const heddle_library *library,
                                  heddle_program **program) {
  if (program) {
    *program = NULL;
  }
  LinkRequest request = {.library = library, .program = program};
  return context_serve(context, &request.request, link_library);
}
