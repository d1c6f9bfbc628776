/* The page of `frit inspect --html`. */
#pragma once

#include "job.h"

/* `facts` are those of --json, with loops and assembly. It adds the graph's nodes to them. */
void write_page(const job *work, json_object *facts);
