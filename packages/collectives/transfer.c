/* MPI sees only this file's two buffers. So its counts stay small, and a collective, which MPI
 * cannot cancel, can be given up without leaving it a tensor to write to. */
#include "transfer.h"

#include "reduce.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUFFER_BYTES = 512 << 10,
    LEAST_ROW_BYTES = 32 << 10,
    /* Up to here, a second exchange costs more than sending all to every rank. */
    SMALL_BYTES = 16 << 10,
};

/* Each has a row for every rank. */
static char *sent, *received;
static size_t row_bytes;

bool transfers_prepare(void) {
    if (sent) return true;
    size_t ranks = (size_t)world.size;
    row_bytes =
        BUFFER_BYTES / ranks > LEAST_ROW_BYTES ? BUFFER_BYTES / ranks / 64 * 64 : LEAST_ROW_BYTES;
    sent = calloc(2 * ranks, row_bytes);
    received = sent ? sent + ranks * row_bytes : NULL;
    return sent;
}

static size_t bytes_of(const transfer *self, size_t count) {
    return count * frit_dtype_size(self->work.dtype);
}

/* Whether each rank reduces a share of an AllReduce, and then the ranks gather the totals. */
static bool is_shared_out(const transfer *self) {
    return self->work.set.kind == ALL_REDUCE && world.size > 2 &&
           bytes_of(self, self->work.count) * (size_t)world.size > SMALL_BYTES;
}

/* The elements of the piece in each row. */
static size_t row_length(const transfer *self) {
    size_t ranks = (size_t)world.size;
    return is_shared_out(self) ? (self->piece + ranks - 1) / ranks : self->piece;
}

static int gather_rows(const transfer *self, const char *own_row, MPI_Request *out) {
    size_t bytes = bytes_of(self, row_length(self));
    memcpy(received + (size_t)world.rank * bytes, own_row, bytes);
    return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, received, (int)bytes, MPI_BYTE, world.ranks,
                          out);
}

static int send_piece(transfer *self, MPI_Request *out) {
    const collective *work = &self->work;
    bool fills_all_rows = work->set.kind == BROADCAST || is_shared_out(self);
    size_t most = row_bytes / bytes_of(self, 1) * (fills_all_rows ? (size_t)world.size : 1);
    self->piece = work->count - self->done < most ? work->count - self->done : most;
    self->phase = EXCHANGING;
    const char *from = work->in + bytes_of(self, self->done);
    size_t bytes = bytes_of(self, self->piece);
    if (work->set.kind == BROADCAST) {
        if (world.rank == work->set.root) memcpy(received, from, bytes);
        return MPI_Ibcast(received, (int)bytes, MPI_BYTE, (int)work->set.root, world.ranks, out);
    }
    if (work->set.kind != REDUCE_SCATTER && !is_shared_out(self))
        return gather_rows(self, from, out);
    size_t blocks = work->set.kind == REDUCE_SCATTER ? (size_t)world.size : 1;
    for (size_t i = 0; i < blocks; i++)
        memcpy(sent + i * bytes, from + i * bytes_of(self, work->count), bytes);
    int each = (int)bytes_of(self, row_length(self));
    return MPI_Ialltoall(sent, each, MPI_BYTE, received, each, MPI_BYTE, world.ranks, out);
}

static void reduce_received(const transfer *self, char *to) {
    reduce_rows(self->work.dtype, self->work.set.reduces, received, world.size, row_length(self),
                to);
}

static void store_piece(transfer *self) {
    const collective *work = &self->work;
    char *to = work->out + bytes_of(self, self->done);
    size_t bytes = bytes_of(self, self->piece);
    if (work->set.kind == ALL_GATHER)
        for (size_t i = 0; i < (size_t)world.size; i++)
            memcpy(to + i * bytes_of(self, work->count), received + i * bytes, bytes);
    else if (work->set.kind == BROADCAST || self->phase == SHARING_TOTALS)
        memcpy(to, received, bytes);
    else
        reduce_received(self, to);
    self->done += self->piece;
}

int transfer_advance(transfer *self, MPI_Request *out) {
    if (self->phase == EXCHANGING && is_shared_out(self)) {
        reduce_received(self, sent);
        self->phase = SHARING_TOTALS;
        return gather_rows(self, sent, out);
    }
    if (self->phase != BETWEEN_PIECES) store_piece(self);
    return transfer_is_done(self) ? MPI_SUCCESS : send_piece(self, out);
}
