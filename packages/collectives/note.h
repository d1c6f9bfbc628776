/* What the ranks tell each other before any data moves. All see the same notes, so all come to the
 * same verdict, and a disagreement leaves no message on its way. */
#pragma once

#include "collective.h"

typedef enum note_kind {
    NOTE_NEXT,   /* the text says what the rank does next */
    NOTE_FAILED, /* its run; the text says why */
    NOTE_LEAVES  /* for good; the text says how */
} note_kind;

typedef struct note {
    note_kind kind;
    char text[508];
} note;

note note_new(note_kind kind, const char *text);
/* Says all that the ranks have to agree on. */
note note_for(const frit_kernel_run *run);
/* NULL if the ranks may go on. `*out_lasts` says that they never can again. */
const char *notes_verdict(const note notes[], int count, bool *out_lasts);
