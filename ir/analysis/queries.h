#include "ir/analysis/aliases.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
