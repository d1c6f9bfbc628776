/* The part of NCCL that the package uses. */
#pragma once

#include <stddef.h>

#define NCCL_LIBRARY "libnccl.so.2"

/* nccl.h has each with "nccl" before it. */
#define NCCL_CONSTANTS(X)                                                                          \
    X(Sum, 0)                                                                                      \
    X(Max, 2)                                                                                      \
    X(Min, 3)                                                                                      \
    X(Avg, 4)                                                                                      \
    X(Int8, 0)                                                                                     \
    X(Uint8, 1)                                                                                    \
    X(Int32, 2)                                                                                    \
    X(Uint32, 3)                                                                                   \
    X(Int64, 4)                                                                                    \
    X(Uint64, 5)                                                                                   \
    X(Float16, 6)                                                                                  \
    X(Float32, 7)                                                                                  \
    X(Float64, 8)                                                                                  \
    X(Bfloat16, 9)

#define X(name, value) NCCL_##name = (value),
enum { NCCL_CONSTANTS(X) };
#undef X

enum { NCCL_ID_BYTES = 128 };

/* A test defines these as nccl.h's, to compare the functions' types. */
#ifndef NCCL_TYPES_ARE_GIVEN
typedef int nccl_result, nccl_type, nccl_reduction;
typedef void *nccl_communicator, *nccl_stream;
typedef struct nccl_id {
    char bytes[NCCL_ID_BYTES];
} nccl_id;
#endif

#define NCCL_FUNCTIONS(X)                                                                          \
    X(const char *, ncclGetErrorString, (nccl_result result))                                      \
    X(nccl_result, ncclGetUniqueId, (nccl_id * out))                                               \
    X(nccl_result, ncclCommInitRank, (nccl_communicator * out, int size, nccl_id id, int rank))    \
    X(nccl_result, ncclCommAbort, (nccl_communicator ranks))                                       \
    X(nccl_result, ncclAllReduce,                                                                  \
      (const void *in, void *out, size_t count, nccl_type type, nccl_reduction reduces,            \
       nccl_communicator ranks, nccl_stream stream))                                               \
    X(nccl_result, ncclReduceScatter,                                                              \
      (const void *in, void *out, size_t out_count, nccl_type type, nccl_reduction reduces,        \
       nccl_communicator ranks, nccl_stream stream))                                               \
    X(nccl_result, ncclAllGather,                                                                  \
      (const void *in, void *out, size_t in_count, nccl_type type, nccl_communicator ranks,        \
       nccl_stream stream))                                                                        \
    X(nccl_result, ncclBroadcast,                                                                  \
      (const void *in, void *out, size_t count, nccl_type type, int root, nccl_communicator ranks, \
       nccl_stream stream))
