/* Turning object code into functions. */
#pragma once

#include "program/program.h"

/* Gives the kernel of each object. They stay executable while `owner` lives. */
kernel_function **load_objects(arena *owner, const program *p);
