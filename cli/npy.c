/* NumPy's .npy format: a magic string, a version, a Python dict as text, and the data. */
#include "npy.h"

#include "report.h"
#include "types.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "data is taken to be little-endian");

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_AT = MAGIC_SIZE + 2, DATA_ALIGNMENT = 64 };

/* NumPy saves ml_dtypes' bfloat16 as two opaque bytes, and its smaller types as one. */
static const char opaque_byte[] = "V1";
static const char *const type_codes[] = {
    [FRIT_F16] = "f2", [FRIT_F32] = "f4", [FRIT_F64] = "f8",  [FRIT_BF16] = "V2", [FRIT_I8] = "i1",
    [FRIT_I16] = "i2", [FRIT_I32] = "i4", [FRIT_I64] = "i8",  [FRIT_U8] = "u1",   [FRIT_U16] = "u2",
    [FRIT_U32] = "u4", [FRIT_U64] = "u8", [FRIT_BOOL] = "b1",
};

static const char *type_code(frit_dtype dtype) {
    if (dtype < sizeof type_codes / sizeof *type_codes) return type_codes[dtype];
    return frit_dtype_size(dtype) ? opaque_byte : NULL;
}

typedef struct storage {
    frit_dtype expected;
    bool big_endian, fortran_order;
} storage;

bool npy_has_magic(bytes file) {
    return file.size >= MAGIC_SIZE && !memcmp(file.data, magic, MAGIC_SIZE);
}

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\n"); }

/* The text after `'key':`, or "" if the key is missing. */
static const char *find_value(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    if (!at || !at[strlen(key)]) return "";
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static char *parse_type(const char *text, frit_tensor *tensor, storage *stored) {
    char order, code[16] = "", quote;
    if (sscanf(text, "%*1['\"]%c%15[^'\"]%c", &order, code, &quote) != 3 || !strchr("<>|=", order))
        return format_text("its elements are not plain numbers");
    stored->big_endian = order == '>';
    for (size_t dtype = 0; dtype < sizeof type_codes / sizeof *type_codes; dtype++)
        if (type_codes[dtype] && !strcmp(code, type_codes[dtype])) tensor->dtype = dtype;
    /* It makes an exception of this one, in a way that it cannot read back. */
    if (!strcmp(code, "f1")) tensor->dtype = FRIT_F8E5M2;
    if (!strcmp(code, opaque_byte) && type_code(stored->expected) == opaque_byte)
        tensor->dtype = stored->expected;
    return tensor->dtype ? NULL : format_text("Frit has no dtype for NumPy's %c%s", order, code);
}

static char *parse_sizes(const char *text, frit_tensor *tensor) {
    if (*text != '(') return format_text("its header has no shape");
    for (text = skip_spaces(text + 1); isdigit((unsigned char)*text);) {
        if (tensor->rank == FRIT_MAX_RANK)
            return format_text("it has more than %d axes", FRIT_MAX_RANK);
        tensor->shape[tensor->rank++] = strtoll(text, (char **)&text, 10);
        /* Python 2 wrote an L after each size. */
        text = skip_spaces(text + (*text == 'L'));
        if (*text != ',') break;
        text = skip_spaces(text + 1);
    }
    return *text == ')' ? NULL : format_text("the shape in its header is malformed");
}

static char *parse_dict(const char *dict, frit_tensor *tensor, storage *stored) {
    const char *order = find_value(dict, "fortran_order");
    stored->fortran_order = !strncmp(order, "True", 4);
    if (!stored->fortran_order && strncmp(order, "False", 5) != 0)
        return format_text("its header is malformed");
    char *fault = parse_type(find_value(dict, "descr"), tensor, stored);
    return fault ? fault : parse_sizes(find_value(dict, "shape"), tensor);
}

static void reverse_each(char *data, size_t size, size_t width) {
    for (char *element = data; element < data + size; element += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            char kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
}

static char *take_data(bytes data, char *start, storage stored, frit_tensor *tensor) {
    double needed = tensor_bytes(tensor);
    if (needed != (double)data.size)
        return format_text("it has %zu bytes of data, but its shape needs %.0f", data.size, needed);
    tensor->data = memmove(start, data.data, data.size);
    tensor->bytes = data.size;
    if (stored.big_endian) reverse_each(tensor->data, data.size, frit_dtype_size(tensor->dtype));
    /* An empty tensor's other sizes may be anything, which the run checks. */
    tensor->strided = stored.fortran_order && data.size;
    for (int axis = 0; tensor->strided && axis < tensor->rank; axis++)
        tensor->strides[axis] = axis ? tensor->strides[axis - 1] * tensor->shape[axis - 1] : 1;
    return NULL;
}

char *npy_parse(bytes file, frit_dtype expected, frit_tensor *out_tensor) {
    if (!npy_has_magic(file)) return format_text("it is not a NumPy .npy file");
    uint32_t dict_size = 0;
    if (file.size < LENGTH_AT + sizeof dict_size) return format_text("its header is cut short");
    int version = (unsigned char)file.data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return format_text("it has .npy format %d, and Frit reads 1 to 3", version);
    size_t length_size = version == 1 ? 2 : 4, dict_at = LENGTH_AT + length_size;
    memcpy(&dict_size, file.data + LENGTH_AT, length_size);
    if (dict_size > file.size - dict_at) return format_text("its header is cut short");

    char *dict = memcpy(allocate((size_t)dict_size + 1, 1), file.data + dict_at, dict_size);
    storage stored = {expected};
    *out_tensor = (frit_tensor){0};
    char *fault = parse_dict(dict, out_tensor, &stored);
    free(dict);
    size_t data_at = dict_at + dict_size;
    bytes data = {file.data + data_at, file.size - data_at};
    return fault ? fault : take_data(data, file.data, stored, out_tensor);
}

bytes npy_header(const frit_tensor *tensor, char room[NPY_HEADER_ROOM]) {
    memcpy(room, magic, MAGIC_SIZE);
    room[MAGIC_SIZE] = 1;
    room[MAGIC_SIZE + 1] = 0;
    char *dict = room + LENGTH_AT + sizeof(uint16_t), *end = dict;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   frit_dtype_size(tensor->dtype) == 1 ? '|' : '<', type_code(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        end += sprintf(end, "%" PRId64 ",", tensor->shape[axis]);
    end += sprintf(end, ")}");
    while ((end + 1 - room) % DATA_ALIGNMENT) *end++ = ' ';
    *end++ = '\n';
    memcpy(room + LENGTH_AT, &(uint16_t){(uint16_t)(end - dict)}, sizeof(uint16_t));
    return (bytes){room, (size_t)(end - room)};
}
