#include "ir/specialization.h"
#include "passes/concretize/key.h"
