/* Reading and writing whole files. A failure ends the command. */
#pragma once

#include <frit/tensor.h>

typedef struct bytes {
    char *data;
    size_t size;
} bytes;

bool has_suffix(const char *path, const char *suffix);
/* An owned vector of bytes, in memory that suits a model's input. Also reads pipes. */
frit_tensor file_read(const char *path);
/* Makes the folder and any missing folders above it. */
void folder_make(const char *path);
/* Writes the header and then the body beside the file's place. If the command ends before
 * files_commit has put all such drafts in their places, they are removed. */
void file_draft(const char *folder, const char *name, bytes header, bytes body);
void files_commit(void);
/* One file, whole or not at all. A device or a pipe is written as it is. */
void file_write(const char *path, const char *text);
