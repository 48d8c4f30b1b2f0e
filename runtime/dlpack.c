// Exchanging tensors through DLPack 1.x. Its layout is fixed for a major version, so it is declared
// here, and no header is needed to build. test/unit/dlpack.c holds it against the upstream one.
#include "runtime/handles.h"
#include "runtime/tensor.h"
#include "support/scalar_type.h"

#include <stdlib.h>

enum {
  MAJOR_VERSION = 1,
  MINOR_VERSION = 0,
  FLAG_READ_ONLY = 1,
};

enum {
  DEVICE_HOST = 1,
  DEVICE_CUDA = 2,
  DEVICE_PINNED = 3,
  DEVICE_MANAGED = 13,
};

enum {
  CODE_SIGNED = 0,
  CODE_UNSIGNED = 1,
  CODE_FLOAT = 2,
  CODE_BFLOAT = 4,
  CODE_BOOL = 6,
};

typedef struct {
  void *data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *sizes;
  int64_t *strides;
  uint64_t byte_offset;
} Tensor;

typedef struct DLManagedTensorVersioned {
  uint32_t major;
  uint32_t minor;
  void *manager;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  Tensor tensor;
} Managed;

typedef struct DLManagedTensor {
  Tensor tensor;
  void *manager;
  void (*deleter)(struct DLManagedTensor *self);
} Legacy;

static uint8_t type_code(Scalar scalar) {
  if (scalar_is(scalar, CLASS_INTEGER)) {
    return scalar_is(scalar, CLASS_SIGNED) ? CODE_SIGNED : CODE_UNSIGNED;
  }
  if (scalar == SCALAR_BOOL) {
    return CODE_BOOL;
  }
  return scalar == SCALAR_BF16 ? CODE_BFLOAT : CODE_FLOAT;
}

static heddle_scalar scalar_of(Trap *trap, const Tensor *tensor) {
  for (Scalar scalar = SCALAR_BOOL; scalar <= SCALAR_F64; scalar++) {
    if (tensor->code == type_code(scalar) && tensor->bits == 8 * scalar_bytes(scalar) &&
        tensor->lanes == 1) {
      return (heddle_scalar)scalar;
    }
  }
  trap_raise(trap, STATUS_FAILED, NOWHERE,
             "heddle has no type for the tensor's elements: code %d, %d bits, %d lanes",
             tensor->code, tensor->bits, tensor->lanes);
}

static int ordinal_of(heddle_context *context) {
  return runtime_facts(context_runtime(context))->ordinal;
}

static uint32_t memory_flag(heddle_context *context, const Tensor *tensor) {
  if (tensor->device_type == DEVICE_HOST || tensor->device_type == DEVICE_PINNED) {
    return 0;
  }
  if (tensor->device_type != DEVICE_CUDA && tensor->device_type != DEVICE_MANAGED) {
    trap_raise(&context->trap, STATUS_FAILED, NOWHERE,
               "the tensor is on a device of type %d, which is neither the host nor a CUDA GPU",
               tensor->device_type);
  }
  if (tensor->device_type == DEVICE_CUDA && tensor->device_id != ordinal_of(context)) {
    trap_raise(&context->trap, STATUS_FAILED, NOWHERE,
               "the tensor is on GPU %d, and the context on GPU %d", tensor->device_id,
               ordinal_of(context));
  }
  return HEDDLE_ON_DEVICE;
}

static void delete_import(void *import) {
  Managed *managed = import;
  if (managed->deleter) {
    managed->deleter(managed);
  }
}

typedef struct {
  Request request;
  Managed *imported;
  Managed **exported;
  Legacy **exported_legacy;
  heddle_value *value;
} DlpackRequest;

static void import_tensor(void *data) {
  DlpackRequest *request = data;
  heddle_context *context = request->request.context;
  Managed *managed = request->imported;
  heddle_value *value = request->value;
  const Tensor *tensor = managed ? &managed->tensor : NULL;
  REQUIRE_POINTER(context, tensor);
  REQUIRE_POINTER(context, value);
  if (managed->major != MAJOR_VERSION) {
    trap_raise(&context->trap, STATUS_FAILED, NOWHERE,
               "the tensor is of DLPack version %u, and heddle reads version %d", managed->major,
               MAJOR_VERSION);
  }
  heddle_value borrowed = {
      .scalar = scalar_of(&context->trap, tensor),
      .rank = (size_t)tensor->rank,
      .sizes = tensor->sizes,
      .data = (const void *)((uintptr_t)tensor->data + tensor->byte_offset),
      .flags = memory_flag(context, tensor),
  };
  borrowed.flags |= managed->flags & FLAG_READ_ONLY ? HEDDLE_READ_ONLY : 0;
  const char *problem = tensor_any_problem(&request->request.scratch, &borrowed);
  if (problem) {
    trap_raise(&context->trap, STATUS_FAILED, NOWHERE, "the tensor %s", problem);
  }
  *value = tensor_new(&context->trap, &borrowed);
  value->strides = tensor->strides;
  value->owner->gpu = tensor->device_type == DEVICE_CUDA ? tensor->device_id : UNKNOWN_GPU;
  value->owner->import = managed;
  value->owner->free_import = delete_import;
}

heddle_status heddle_value_from_dlpack(heddle_context *context, Managed *tensor,
                                       heddle_value *value) {
  DlpackRequest request = {.imported = tensor, .value = value};
  return context_serve(context, &request.request, import_tensor);
}

// It has both forms, of which one is handed out.
typedef struct {
  Managed managed;
  Legacy legacy;
  heddle_value value;
  int64_t sizes_and_strides[];
} Export;

static void delete_export(Export *export) {
  heddle_value_release(&export->value);
  free(export);
}

static void delete_managed(Managed *managed) {
  delete_export(managed->manager);
}

static void delete_legacy(Legacy *legacy) {
  delete_export(legacy->manager);
}

static Export *export_value(DlpackRequest *request) {
  heddle_context *context = request->request.context;
  heddle_value *value = request->value;
  REQUIRE_POINTER(context, value);
  const char *problem = tensor_any_problem(&request->request.scratch, value);
  if (!problem) {
    problem = tensor_gpu_problem(&request->request.scratch, value, context->runtime);
  }
  bool is_read_only = value->flags & HEDDLE_READ_ONLY;
  if (problem || (is_read_only && request->exported_legacy)) {
    trap_raise(&context->trap, STATUS_FAILED, NOWHERE, "the value %s",
               problem ? problem : "is read-only, which the legacy form of DLPack cannot say");
  }
  bool is_on_device = tensor_is_on_device(value);
  int ordinal = is_on_device ? ordinal_of(context) : 0;
  size_t rank = value->rank;
  Export *export = trap_allocate(&context->trap, sizeof *export + 2 * rank * sizeof(int64_t));
  Tensor tensor = {
      .data = (void *)value->data,
      .device_type = is_on_device ? DEVICE_CUDA : DEVICE_HOST,
      .device_id = ordinal,
      .rank = (int32_t)rank,
      .code = type_code((Scalar)value->scalar),
      .bits = (uint8_t)(8 * scalar_bytes((Scalar)value->scalar)),
      .lanes = 1,
      .sizes = export->sizes_and_strides,
      .strides = export->sizes_and_strides + rank,
  };
  for (size_t axis = 0; axis < rank; axis++) {
    tensor.sizes[axis] = value->sizes[axis];
  }
  tensor_strides(value, tensor.strides);
  uint64_t flags = is_read_only ? FLAG_READ_ONLY : 0;
  export->managed = (Managed){MAJOR_VERSION, MINOR_VERSION, export, delete_managed, flags, tensor};
  export->legacy = (Legacy){tensor, export, delete_legacy};
  export->value = *value;
  *value = (heddle_value){.flags = value->flags & HEDDLE_ON_DEVICE};
  return export;
}

static void export_managed(void *data) {
  DlpackRequest *request = data;
  Managed **tensor = request->exported;
  REQUIRE_POINTER(request->request.context, tensor);
  *tensor = &export_value(request)->managed;
}

heddle_status heddle_value_to_dlpack(heddle_context *context, heddle_value *value,
                                     Managed **tensor) {
  DlpackRequest request = {.value = value, .exported = tensor};
  return context_serve(context, &request.request, export_managed);
}

static void export_legacy(void *data) {
  DlpackRequest *request = data;
  Legacy **tensor = request->exported_legacy;
  REQUIRE_POINTER(request->request.context, tensor);
  *tensor = &export_value(request)->legacy;
}

heddle_status heddle_value_to_legacy_dlpack(heddle_context *context, heddle_value *value,
                                            Legacy **tensor) {
  DlpackRequest request = {.value = value, .exported_legacy = tensor};
  return context_serve(context, &request.request, export_legacy);
}
