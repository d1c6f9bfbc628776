/* Field headers from nanopb, between pieces that lie elsewhere. */
#include "onnx/output.h"

#include <pb_encode.h>
#include <schema.pb.h>
#include <string.h>

enum { MOST_HEADER_BYTES = 16 };

static span header(output *out, pb_wire_type_t type, uint32_t tag, uint64_t value) {
    uint8_t *start = arena_alloc(out->memory, MOST_HEADER_BYTES, 1);
    pb_ostream_t stream = pb_ostream_from_buffer(start, MOST_HEADER_BYTES);
    pb_encode_tag(&stream, type, tag);
    if (type == PB_WT_32BIT)
        pb_encode_fixed32(&stream, &(uint32_t){(uint32_t)value});
    else
        pb_encode_varint(&stream, value);
    out->bytes += stream.bytes_written;
    return (span){start, stream.bytes_written};
}

void put_raw(output *out, const void *start, size_t bytes) {
    PUSH(out->memory, out->pieces, (span){start, bytes});
    out->bytes += bytes;
}

open_field field_begin(output *out, uint32_t tag) {
    put_raw(out, NULL, 0);
    return (open_field){out->pieces.count - 1, tag, out->bytes};
}

void field_end(output *out, open_field field) {
    out->pieces.at[field.piece] = header(out, PB_WT_STRING, field.tag, out->bytes - field.start);
}

void put_bytes(output *out, uint32_t tag, const void *start, size_t bytes) {
    open_field field = field_begin(out, tag);
    put_raw(out, start, bytes);
    field_end(out, field);
}

void put_text(output *out, uint32_t tag, const char *string) {
    put_bytes(out, tag, string, strlen(string));
}

void put_any_text(output *out, uint32_t tag, const char *string) {
    if (string && *string) put_text(out, tag, string);
}

void put_number(output *out, uint32_t tag, int64_t value) {
    PUSH(out->memory, out->pieces, header(out, PB_WT_VARINT, tag, (uint64_t)value));
}

void put_float(output *out, uint32_t tag, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    PUSH(out->memory, out->pieces, header(out, PB_WT_32BIT, tag, bits));
}

void put_property(output *out, uint32_t tag, const char *key, const char *value) {
    open_field field = field_begin(out, tag);
    put_text(out, onnx_Property_key_tag, key);
    put_text(out, onnx_Property_value_tag, value);
    field_end(out, field);
}
