/* Reading and writing whole files. A failure ends the command. */
#pragma once

#include <stddef.h>

typedef struct bytes {
    char *data;
    size_t size;
} bytes;

/* Also reads pipes. Free the data. */
bytes file_read(const char *path);
/* Makes the folder and any missing folders above it. */
void folder_make(const char *path);
/* Replaces the file with the header followed by the body, or leaves it as it was. */
void file_write(const char *folder, const char *name, bytes header, bytes body);
