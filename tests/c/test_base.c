/* Arenas, containers, conversions between dtypes, and checks on users' tensors. */
#include "base/containers.h"
#include "base/dtype.h"
#include "base/tensor.h"
#include "support.h"

#include <math.h>

static scalar real(double value) { return (scalar){.f = value}; }

static void narrow_floats_have_their_known_bits(void **state) {
    (void)state;
    const struct {
        frit_dtype dtype;
        double value;
        uint16_t bits;
    } cases[] = {
        {FRIT_F16, 1, 0x3C00},          {FRIT_F16, -2, 0xC000},
        {FRIT_F16, 65504, 0x7BFF},      {FRIT_F16, 0x1p-24, 0x0001},
        {FRIT_F16, 0x1p-14, 0x0400},    {FRIT_F16, -0.0, 0x8000},
        {FRIT_F16, INFINITY, 0x7C00},   {FRIT_BF16, 1, 0x3F80},
        {FRIT_BF16, 0x1p-133, 0x0001},  {FRIT_BF16, 0x1.FEp127, 0x7F7F},
        {FRIT_BF16, -INFINITY, 0xFF80},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(narrow_float_encode(cases[i].dtype, cases[i].value), cases[i].bits);
        assert_true(narrow_float_decode(cases[i].dtype, cases[i].bits) == cases[i].value);
    }
    assert_int_equal(narrow_float_encode(FRIT_F16, 65519.99), 0x7BFF);
    assert_int_equal(narrow_float_encode(FRIT_F16, 65520), 0x7C00);
}

static void narrow_floats_round_to_nearest_even(void **state) {
    (void)state;
    const frit_dtype types[] = {FRIT_F16, FRIT_BF16};
    for (int t = 0; t < COUNT_OF(types); t++) {
        frit_dtype dtype = types[t];
        for (uint16_t bits = 0; isfinite(narrow_float_decode(dtype, bits + 1)); bits++) {
            double low = narrow_float_decode(dtype, bits);
            double middle = (low + narrow_float_decode(dtype, bits + 1)) / 2;
            assert_int_equal(narrow_float_encode(dtype, low), bits);
            assert_int_equal(narrow_float_encode(dtype, nextafter(middle, 0)), bits);
            assert_int_equal(narrow_float_encode(dtype, middle), bits + bits % 2);
            assert_int_equal(narrow_float_encode(dtype, nextafter(middle, INFINITY)), bits + 1);
        }
        assert_true(isnan(narrow_float_decode(dtype, narrow_float_encode(dtype, NAN))));
    }
}

static void floats_saturate_and_integers_wrap(void **state) {
    (void)state;
    assert_int_equal(scalar_convert(real(-2.9), FRIT_F32, FRIT_I8).i, -2);
    assert_int_equal(scalar_convert(real(300), FRIT_F32, FRIT_I8).i, 127);
    assert_int_equal(scalar_convert(real(-1), FRIT_F32, FRIT_U8).i, 0);
    assert_int_equal(scalar_convert(real(NAN), FRIT_F64, FRIT_I32).i, 0);
    assert_int_equal(scalar_convert(real(0x1p63), FRIT_F64, FRIT_I64).i, INT64_MAX);
    assert_int_equal(scalar_convert(real(INFINITY), FRIT_F64, FRIT_U64).u, UINT64_MAX);
    assert_int_equal(scalar_convert(real(NAN), FRIT_F32, FRIT_BOOL).i, 1);
    assert_int_equal(scalar_convert((scalar){.i = 200}, FRIT_I32, FRIT_I8).i, -56);
    assert_int_equal(scalar_convert((scalar){.i = -1}, FRIT_I8, FRIT_U16).i, 65535);
    assert_int_equal(scalar_convert((scalar){.i = 256}, FRIT_I32, FRIT_BOOL).i, 1);
    assert_true(scalar_convert((scalar){.u = UINT64_MAX}, FRIT_U64, FRIT_F32).f == 0x1p64);
    /* Just above a tie, by less than a double holds. */
    scalar above_tie = {.i = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1};
    assert_true(scalar_convert(above_tie, FRIT_I64, FRIT_F32).f == 0x1p60 + 0x1p37);
}

static void every_dtype_stores_its_extremes(void **state) {
    (void)state;
    for (frit_dtype dtype = 0; dtype < DTYPE_INDEX; dtype++) {
        assert_int_equal(frit_dtype_size(dtype) > 0, (ALL_DTYPES & DTYPE_BIT(dtype)) != 0);
        if (!frit_dtype_size(dtype)) continue;
        uint64_t room[2];
        scalar_write(dtype, room, 1, scalar_highest(dtype));
        scalar_write(dtype, room, 0, scalar_lowest(dtype));
        assert_int_equal(scalar_read(dtype, room, 0).u, scalar_lowest(dtype).u);
        assert_int_equal(scalar_read(dtype, room, 1).u, scalar_highest(dtype).u);
    }
}

static void containers_keep_their_contents_as_they_grow(void **state) {
    arena *memory = ((fixture *)*state)->memory;
    enum { COUNT = 5000 };
    string_list names = {0};
    map by_name = {0}, numbers = {0};
    text joined = {memory};
    assert_null(map_get_name(&by_name, "n0"));
    assert_string_equal(text_chars(&joined), "");
    for (int i = 0; i < COUNT; i++) {
        PUSH(memory, names, arena_format(memory, "n%04d", i));
        map_put_name(memory, &by_name, LAST(names), "old");
        map_put_name(memory, &by_name, LAST(names), LAST(names));
        assert_int_equal(map_number(memory, &numbers, LAST(names)), i);
        text_add(&joined, "%s", LAST(names));
    }
    assert_int_equal(by_name.count, COUNT);
    assert_int_equal(joined.length, 5 * COUNT);
    for (int64_t i = 0; i < COUNT; i++) {
        assert_ptr_equal(map_get_name(&by_name, arena_string(memory, names.at[i])), names.at[i]);
        assert_int_equal(map_number(memory, &numbers, names.at[i]), i);
        assert_memory_equal(joined.chars + 5 * i, names.at[i], 5);
    }
    assert_null(map_get_name(&by_name, "absent"));
}

static void fail_in_context(void *memory) {
    arena_set_context(memory, "inner");
    fail(memory, FRIT_BAD_MODEL, "cause %d", 7);
}

static void allocate_too_much(void *memory) { arena_alloc(memory, SIZE_MAX / 2, 4); }

static void failures_leave_with_their_context(void **state) {
    arena *memory = ((fixture *)*state)->memory;
    arena_set_context(memory, "outer");
    assert_error(arena_try(memory, fail_in_context, memory), FRIT_BAD_MODEL, "inner: cause 7");
    assert_string_equal(arena_context(memory), "outer");
    assert_error(arena_try(memory, allocate_too_much, memory), FRIT_NO_MEMORY, "out of memory");
    assert_error(arena_try(NULL, fail_in_context, NULL), FRIT_NO_MEMORY, "out of memory");
}

static void append_one(void *digits) { *(int *)digits = *(int *)digits * 10 + 1; }
static void append_two(void *digits) { *(int *)digits = *(int *)digits * 10 + 2; }

static void deferred_releases_run_latest_first(void **state) {
    (void)state;
    arena *memory = arena_new();
    int digits = 0;
    arena_defer(memory, append_one, &digits);
    arena_defer(memory, append_two, &digits);
    arena_free(memory);
    assert_int_equal(digits, 21);
}

static void faulty_tensors_are_told_apart(void **state) {
    const frit_tensor good = make_tensor(*state, FRIT_F32, "2,3", NO_VALUES);
    assert_null(tensor_fault(&good));
    frit_tensor bad[] = {good, good, good, good, good, good, good};
    bad[0].dtype = (frit_dtype)8;
    bad[1].rank = FRIT_MAX_RANK + 1;
    bad[2].shape[1] = -3;
    bad[3].shape[0] = bad[3].shape[1] = INT64_MAX;
    bad[4].data = NULL;
    bad[5].data = (char *)good.data + 1;
    bad[6].bytes--;
    for (int i = 0; i < COUNT_OF(bad); i++) {
        assert_non_null(tensor_fault(&bad[i]));
        for (int k = 0; k < i; k++)
            assert_string_not_equal(tensor_fault(&bad[i]), tensor_fault(&bad[k]));
    }
}

static void strided_tensors_copy_in_order(void **state) {
    const frit_dtype types[] = {FRIT_U8, FRIT_F16, FRIT_F32, FRIT_I64};
    for (int t = 0; t < COUNT_OF(types); t++) {
        frit_tensor view = make_tensor(*state, types[t], "3,2", NO_VALUES);
        frit_tensor copy = make_tensor(*state, types[t], "3,2", NO_VALUES);
        view.data = (char *)view.data + 3 * frit_dtype_size(types[t]);
        view.strided = true;
        view.strides[0] = 1;
        view.strides[1] = -3;
        assert_false(tensor_is_dense(&view));
        tensor_copy_dense(&view, copy.data);
        assert_tensor(&copy, tensor_describe(&view).chars, VALUES(3, 0, 4, 1, 5, 2));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(narrow_floats_have_their_known_bits),
        TEST(narrow_floats_round_to_nearest_even),
        TEST(floats_saturate_and_integers_wrap),
        TEST(every_dtype_stores_its_extremes),
        TEST(containers_keep_their_contents_as_they_grow),
        TEST(failures_leave_with_their_context),
        TEST(deferred_releases_run_latest_first),
        TEST(faulty_tensors_are_told_apart),
        TEST(strided_tensors_copy_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
