/* The words of notes and messages. */
#include "note.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *message(const char *format, ...) {
    static _Thread_local char kept[MESSAGE_BYTES];
    char made[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made, sizeof made, format, arguments);
    va_end(arguments);
    return memcpy(kept, made, sizeof kept);
}

note note_new(note_kind kind, const char *text) {
    note made = {kind};
    size_t length = strnlen(text, sizeof made.text - 1);
    /* A cut must not fall within a character. */
    while (length && (text[length] & 0xC0) == 0x80) length--;
    memcpy(made.text, text, length);
    return made;
}

/* As the user's node has it, which for ReduceScatter is before it was cut into blocks. */
static frit_tensor shown_input(const frit_kernel_run *run) {
    const settings *set = run->parameters;
    if (set->kind != REDUCE_SCATTER || set->axis < 0) return run->inputs[0];
    frit_tensor whole = run->outputs[0];
    whole.shape[set->axis] *= run->inputs[0].shape[0];
    return whole;
}

note note_for(const frit_kernel_run *run) {
    static const char *const kinds[] = {"AllReduce", "AllGather", "ReduceScatter", "Broadcast"};
    static const char *const reductions[] = REDUCTION_NAMES;
    const settings *set = run->parameters;
    frit_tensor input = shown_input(run);
    const char *text = message("%s of %s[", kinds[set->kind], frit_dtype_name(input.dtype));
    for (int d = 0; d < input.rank; d++)
        text = message("%s%s%" PRId64, text, d ? "," : "", input.shape[d]);
    text = message("%s]", text);
    if (set->kind == ALL_REDUCE || set->kind == REDUCE_SCATTER)
        text = message("%s by %s", text, reductions[set->reduces]);
    if (set->axis >= 0) text = message("%s along axis %" PRId64, text, set->axis);
    if (set->kind == BROADCAST) text = message("%s from root %" PRId64, text, set->root);
    if (set->tag) text = message("%s with tag %" PRId64, text, set->tag);
    if (input.on_device) text = message("%s on a GPU", text);
    return note_new(NOTE_NEXT, text);
}

static int first_of_kind(const note notes[], int count, note_kind kind) {
    for (int rank = 0; rank < count; rank++)
        if (notes[rank].kind == kind) return rank;
    return -1;
}

const char *notes_verdict(const note notes[], int count, bool *out_lasts) {
    int rank = first_of_kind(notes, count, NOTE_LEAVES);
    *out_lasts = rank >= 0;
    if (rank >= 0) return message("rank %d %s", rank, notes[rank].text);
    rank = first_of_kind(notes, count, NOTE_FAILED);
    if (rank >= 0) return message("rank %d failed: %s", rank, notes[rank].text);
    for (rank = 1; rank < count; rank++)
        if (strcmp(notes[0].text, notes[rank].text) != 0)
            return message("the ranks disagree: rank 0 is at %s, but rank %d is at %s",
                           notes[0].text, rank, notes[rank].text);
    return NULL;
}
