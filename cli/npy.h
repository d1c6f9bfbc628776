/* NumPy's .npy format, versions 1 to 3. */
#pragma once

#include "files.h"

enum { NPY_HEADER_ROOM = 512 };

bool npy_has_magic(bytes file);
/* Gives NULL and a tensor whose data it has moved to the start of `file`, or else what is wrong
 * with the file. Free that text. `expected` only decides between the dtypes that NumPy saves alike.
 */
char *npy_parse(bytes file, frit_dtype expected, frit_tensor *out_tensor);
/* What stands before a dense tensor's data. */
bytes npy_header(const frit_tensor *tensor, char room[NPY_HEADER_ROOM]);
