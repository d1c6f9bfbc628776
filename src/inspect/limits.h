/* What a model's device does at best, measured with Frit's own simplest kernels. */
#pragma once

#include "model/model.h"

typedef struct machine_limits machine_limits;

/* With the model's device and threads. Each rate is measured when it is first asked for. */
machine_limits *limits_new(const frit_model *model, const char *target, arena *memory);
/* A second, in a product whose operands stay in the cache. `arithmetic` is as a task has it. */
double limit_of_operations(machine_limits *self, const char *arithmetic);
/* Bytes a second, when so many in all are read and written again and again; or only read. */
double limit_of_copying(machine_limits *self, double bytes);
double limit_of_reading(machine_limits *self, double bytes);
