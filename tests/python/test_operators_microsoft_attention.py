"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_models import (
    assert_agrees,
    check,
    check_refused,
    load,
    one_node,
    run,
    run_peer,
    sample,
)

F32 = np.float32


def values(*shape, seed=0):
    return sample(F32, *shape, seed=seed) / 4


def ints(*items):
    return np.array(items, np.int32)


def flags(*shape):
    mask = sample(np.bool_, *shape).astype(np.int32)
    mask[..., 0] = 1
    return mask


def node(op, inputs, **options):
    return one_node(f"com.microsoft.{op}", inputs, **options)


def agree(op, cases, static=False, like=None, **options):
    """One model with symbolic sizes gives for each case what ONNX Runtime does: for the same
    inputs, or for those that `like` makes of them."""
    model = node(op, cases[0], symbolic=not static, **options)
    engines = [load(model, "interpreted"), load(model, "compiled")]
    for inputs in cases:
        theirs = like(*inputs) if like else inputs
        expected = run_peer(node(op, theirs, **options), theirs)
        for session in engines:
            for actual, wanted in zip(run(session, inputs), expected, strict=True):
                assert_agrees(actual, wanted, scale=4)


# ---- Attention ----

MASKS = {
    "ends": ints(3, 9),
    "ends and starts": ints(5, 9, 2, 0),
    "keys": flags(2, 9),
    "queries and keys": flags(2, 9, 9),
    "one for all": np.zeros((2, 1), np.int32),
}


def projection(tokens=9, width=48):
    return [values(2, tokens, 16), values(16, width), values(width)]


@pytest.mark.parametrize("form", MASKS)
def test_attention_masks(form):
    agree("Attention", [[*projection(), MASKS[form]]], static=True, num_heads=2)


def test_attention_tells_the_forms_of_a_list_apart_at_run_time():
    lists = [ints(3, 9), ints(5, 9, 2, 0), ints(3, 9, 0, 9, 18, 0, 9, 18)]
    cases = [[*projection(), mask] for mask in lists]
    agree("Attention", cases, num_heads=2, mask_filter_value=-2.0)


def test_attention_with_a_past():
    cases = [
        [*projection(tokens), flags(2, past + tokens), values(2, 2, 2, past, 8)]
        for tokens, past in [(5, 0), (1, 16), (17, 3)]
    ]
    agree("Attention", cases, outputs=2, num_heads=2, unidirectional=1)


def test_attention_with_a_bias_and_narrower_values():
    inputs = [*projection(width=38), None, None, values(1, 2, 9, 9)]
    agree("Attention", [inputs], static=True, num_heads=2, qkv_hidden_sizes=[16, 16, 6], scale=0.5)


def test_attention_takes_its_window_from_a_square_mask():
    inputs = [*projection(3), flags(2, 1, 12, 12), values(2, 2, 2, 4, 8)]

    def window(x, weights, bias, mask, past):
        return [x, weights, bias, mask[:, 0, 4:7, :7].copy(), past]

    agree("Attention", [inputs], static=True, like=window, outputs=2, num_heads=2)


@pytest.mark.parametrize("columns", [(), (48,)])
def test_quantised_attention(columns):
    scales = np.array(0.01, F32), np.asarray(abs(values(*columns)) / 200)
    zeros = np.array(120, np.uint8), np.full(columns, 130, np.uint8)
    operands = sample(np.uint8, 2, 9, 16), sample(np.uint8, 16, 48), values(48)
    agree("QAttention", [[*operands, *scales, ints(4, 9), *zeros]], static=True, num_heads=2)


# ---- MultiHeadAttention ----


def triple(queries=5, keys=9):
    return [values(2, queries, 16), values(2, keys, 16, seed=1), values(2, keys, 16, seed=2)]


def test_multi_head_attention_across_sequences():
    cases = [
        [*triple(queries, keys), values(48), flags(2, keys), values(2, 1, queries, keys)]
        for queries, keys in [(5, 9), (1, 17), (16, 33)]
    ]
    agree("MultiHeadAttention", cases, num_heads=2)


def test_multi_head_attention_with_a_past():
    cases = [
        [*triple(tokens, tokens), None, None, None, *values(2, 2, 2, past, 8)]
        for tokens, past in [(4, 3), (1, 15), (7, 0)]
    ]
    agree("MultiHeadAttention", cases, outputs=3, num_heads=2, unidirectional=1)


def test_multi_head_attention_on_cached_keys():
    inputs = [values(2, 5, 16), *values(2, 2, 2, 9, 8), values(48), ints(4, 9)]
    agree("MultiHeadAttention", [inputs], static=True, num_heads=2)


@pytest.mark.parametrize("parts", [2, 3])
def test_multi_head_attention_on_packed_inputs(parts):
    inputs = [values(2, 5, 16)] * (3 - parts) + [values(2, 9, 2, parts, 8)]

    def apart(*given):
        return [*given[:-1], *(given[-1][:, :, :, i].reshape(2, 9, 16) for i in range(parts))]

    agree("MultiHeadAttention", [inputs], static=True, like=apart, num_heads=2)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_multi_head_attention_in_other_types(dtype):
    q, k, v = (x.astype(dtype) for x in triple())
    heads = [x.astype(np.float64).reshape(2, -1, 2, 8).swapaxes(1, 2) for x in (q, k, v)]
    weights = np.exp(heads[0] @ heads[1].swapaxes(2, 3) / np.sqrt(8))
    mixed = weights / weights.sum(-1, keepdims=True) @ heads[2]
    expected = mixed.swapaxes(1, 2).reshape(q.shape).astype(dtype)
    check(node("MultiHeadAttention", [q, k, v], num_heads=2), [q, k, v], [expected])


def in_shared_cache(tokens, past, beams=None):
    """Two searches with three beams each, and room for nine tokens."""
    fresh = [values(6, tokens, 16, seed=seed) for seed in range(3)]
    return [*fresh, None, None, None, *values(2, 6, 2, 9, 8), ints(past), beams]


BEAMS = (sample(np.uint8, 2, 3, 9) % 3).astype(np.int32)


@pytest.mark.parametrize("beams", [None, BEAMS])
def test_multi_head_attention_with_a_shared_cache(beams):
    def first_rows(past, q, k, v, *rest):
        """The same step, with a cache that holds just each beam's past."""
        own = np.arange(6)[:, None]
        sources = own if beams is None else own // 3 * 3 + beams.reshape(6, 9)[:, :past]
        caches = [cache[sources, :, np.arange(past)].transpose(0, 2, 1, 3) for cache in rest[3:5]]
        return [q, k, v, None, None, None, *caches]

    options = {"num_heads": 2, "unidirectional": 1, "outputs": 3}
    model = node("MultiHeadAttention", in_shared_cache(1, 4, beams), symbolic=True, **options)
    engines = [load(model, "interpreted"), load(model, "compiled")]
    for tokens, past in [(1, 4), (1, 8), (3, 2), (2, 0)]:
        inputs = in_shared_cache(tokens, past, beams)
        plain = first_rows(past, *inputs)
        y, *grown = run_peer(node("MultiHeadAttention", plain, **options), plain)
        caches = [cache.copy() for cache in inputs[6:8]]
        for cache, rows in zip(caches, grown, strict=True):
            cache[:, :, past : past + tokens] = rows[:, :, past:]
        for session in engines:
            for actual, wanted in zip(run(session, inputs), [y, *caches], strict=True):
                assert_agrees(actual, wanted, scale=4)


# ---- GroupQueryAttention ----

GROUPS = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2}


def tables(pairs=8):
    angles = sample(F32, 64, pairs)
    return [np.cos(angles), np.sin(angles)]


def step(tokens, cached, lengths, packed=False, size=16):
    batch = len(lengths)
    fresh = [values(batch, tokens, heads * size, seed=i) for i, heads in enumerate([4, 2, 2])]
    if packed:
        fresh = [np.concatenate(fresh, -1), None, None]
    cache = values(2, batch, 2, cached, size) if cached is not None else [None, None]
    return [*fresh, *cache, ints(*lengths) - 1, np.array(max(lengths), np.int32)]


# A prompt, a step, a step of unequal sequences, a step in a longer cache, and a later prompt.
STEPS = [(9, 0, [9, 9]), (1, 16, [17, 17]), (1, 7, [3, 8]), (1, 20, [6, 4]), (5, 12, [17])]


@pytest.mark.parametrize(
    ("packed", "options"),
    [
        (False, {"do_rotary": 1}),
        (True, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3, "softcap": 0.7}),
    ],
)
def test_grouped_attention_through_a_generation(packed, options):
    cases = [[*step(*sizes, packed), *tables()] for sizes in STEPS]
    agree("GroupQueryAttention", cases, **GROUPS, **options)


@pytest.mark.parametrize("options", [{"smooth_softmax": 1, "scale": 0.5}, {"causal": 0}])
def test_grouped_attention_without_a_past(options):
    agree("GroupQueryAttention", [step(7, None, [7, 7])], static=True, **GROUPS, **options)


def test_grouped_attention_with_positions_a_bias_and_sinks():
    positions = np.array([[9, 4, 30]])
    inputs = [*step(3, 5, [8], size=32), *tables(), positions, values(1, 4, 3, 8), values(4)]
    agree("GroupQueryAttention", [inputs], static=True, do_rotary=1, **GROUPS)


@pytest.mark.parametrize(
    ("options", "epsilons"),
    [
        ({}, [1e-6, 1e-6]),
        ({"q_norm_epsilon": 0.5, "qk_norm_epsilon": 0.25}, [0.5, 0.25]),
        ({"k_norm_epsilon": 0.5}, [1e-6, 0.5]),
    ],
)
def test_grouped_attention_normalises_its_heads(options, epsilons):
    inputs = [*step(3, 5, [8]), *[None] * 7, values(16), values(16, seed=1)]

    def normalised(x, scale, epsilon):
        heads = x.reshape(1, 3, -1, 16)
        size = np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon)
        return (heads / size * scale).reshape(x.shape)

    def beforehand(q, k, *rest):
        return [*map(normalised, (q, k), rest[-2:], epsilons), *rest[:5]]

    agree("GroupQueryAttention", [inputs], static=True, like=beforehand, **GROUPS, **options)


@pytest.mark.parametrize("shown", [1, 2])
def test_grouped_attention_shows_its_scores(shown):
    cases = [
        [*step(*sizes), None, None, None, values(1, 4, sizes[0], max(sizes[2]))]
        for sizes in [(3, 5, [8]), (1, 7, [3, 8])]
    ]
    options = {**GROUPS, "outputs": 4, "local_window_size": 4, "softcap": 0.7}
    agree("GroupQueryAttention", cases, qk_output=shown, **options)


def quantised(bits, kind="PER_TENSOR"):
    return {**GROUPS, "k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}


def with_quantised_cache(inputs, bits, scales):
    batch, heads, rows, size = inputs[3].shape
    cache = sample(np.int8 if bits == 8 else np.uint8, 2, batch, heads, rows, size * bits // 8)
    steps = [(1 + np.abs(values(*scales, seed=seed))) / 2**bits for seed in range(2)]
    return [*inputs[:3], *cache, *inputs[5:], *[None] * 5, *steps]


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(("kind", "scales"), [("PER_TENSOR", [1]), ("PER_CHANNEL", [1, 2, 1, 16])])
def test_grouped_attention_with_a_quantised_cache(bits, kind, scales):
    cases = [with_quantised_cache(step(*sizes), bits, scales) for sizes in STEPS]
    agree("GroupQueryAttention", cases, **quantised(bits, kind))


def agree_where_specified(cases, **options):
    """As `agree`, but for padding and for the rows of the cache that hold no token."""
    model = node("GroupQueryAttention", cases[0], symbolic=True, **GROUPS, **options)
    engines = [load(model, "interpreted"), load(model, "compiled")]
    for inputs in cases:
        expected = run_peer(model, inputs)
        rows, lengths = expected[1].shape[2], inputs[5] + 1
        counts = inputs[16] if len(inputs) > 16 else [None] * len(lengths)
        stride = rows - options.get("local_window_size", 0) + 1
        held = lengths - stride * -(-np.maximum(lengths - rows, 0) // stride)
        for session in engines:
            y, *caches = run(session, inputs)
            for entry, (count, kept) in enumerate(zip(counts, held, strict=True)):
                assert_agrees(y[entry, :count], expected[0][entry, :count], scale=4)
                for actual, wanted in zip(caches, expected[1:], strict=True):
                    assert actual.shape == wanted.shape
                    assert_agrees(actual[entry, :, :kept], wanted[entry, :, :kept], scale=4)


def chunk(tokens, cached, lengths, counts, total):
    inputs = [*step(tokens, cached, lengths)[:6], np.array(total, np.int32), *tables()]
    return [*inputs, *[None] * 7, ints(*counts)]


def test_grouped_attention_on_padded_chunks():
    cases = [
        chunk(4, 20, [2, 13, 7], [2, 4, 0], 20),
        chunk(4, 8, [4, 3], [1, 3], 4),
        chunk(1, 9, [5, 9], [0, 1], 9),
    ]
    agree_where_specified(cases, do_rotary=1)


SLIDING = {"sliding_window_cache": 1, "local_window_size": 4, "do_rotary": 1}


def test_grouped_attention_with_a_sliding_cache():
    steps = [(3, 4, [3]), (11, 6, [11, 11]), (1, 4, [3, 30]), (1, 6, [6, 7, 10]), (9, 6, [23])]
    cases = [
        [*step(*sizes), *tables(), None, values(1, 4, sizes[0], max(sizes[2]))] for sizes in steps
    ]
    agree_where_specified(cases, **SLIDING)
    agree_where_specified([chunk(8, 6, [2, 25, 9], [2, 7, 0], 30)], **SLIDING)


def test_grouped_attention_on_a_padded_prompt():
    inputs = step(6, None, [6, 4])
    model = node("GroupQueryAttention", inputs, **GROUPS)
    actual, expected = run(load(model), inputs)[0], run_peer(model, inputs)[0]
    assert_agrees(actual[0], expected[0])
    assert_agrees(actual[1, :4], expected[1, :4])


# ---- RotaryEmbedding ----


@pytest.mark.parametrize(
    ("shape", "pairs", "options"),
    [
        ((2, 5, 32), 8, {}),
        ((2, 5, 32), 4, {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": 1}),
        ((2, 3, 5, 16), 8, {}),
    ],
)
@pytest.mark.parametrize("positions", [np.array([7]), np.arange(10).reshape(2, 5) * 3])
def test_rotary_embedding(shape, pairs, options, positions):
    agree("RotaryEmbedding", [[values(*shape), positions, *tables(pairs)]], **options)


# ---- Edges ----


@pytest.mark.parametrize(
    ("shape", "symbolic"), [((0, 3, 16), False), ((2, 0, 16), False), ((2, 0, 16), True)]
)
def test_empty(shape, symbolic):
    x = values(*shape)
    inputs = [x, *projection()[1:], np.ones(shape[:2], np.int32)]
    check(node("Attention", inputs, symbolic=symbolic, num_heads=2), inputs, [x])
    inputs = [x, x, x, None, None, np.full(shape[0], -1, np.int32), ints(shape[1])]
    model = node("GroupQueryAttention", inputs, symbolic=symbolic, num_heads=2, kv_num_heads=2)
    check(model, inputs, [x])


TWO = {"num_heads": 2}
X = values(2, 5, 16)
QUANTISED_STEP = with_quantised_cache(step(1, 4, [5]), 8, [1])


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Attention", projection(width=47), TWO, "47 columns of weights cannot be divided"),
        ("Attention", [*projection(), ints(1, 2, 3)], TWO, "lists 3 positions for a batch of 2"),
        ("Attention", projection(), {**TWO, "qkv_hidden_sizes": [8, 8, 8]}, "expected 24"),
        ("Attention", projection(), {**TWO, "do_rotary": 1}, "do_rotary is not supported"),
        ("MultiHeadAttention", [X], TWO, "expected rank 5"),
        ("MultiHeadAttention", [*triple(), *[None] * 3, values(2, 2, 3, 8)], TWO, "go together"),
        ("MultiHeadAttention", in_shared_cache(2, 8), TWO, "holds 9 tokens, but there are 10"),
        ("MultiHeadAttention", in_shared_cache(1, 8, BEAMS + 1), TWO, "out of range"),
        ("GroupQueryAttention", step(1, 4, [9]), GROUPS, "9 tokens; expected 1 to 5"),
        ("GroupQueryAttention", step(3, 4, [2]), GROUPS, "is 2, but 3 tokens are new"),
        ("GroupQueryAttention", step(1, 4, [5]), {**GROUPS, "do_rotary": 1}, "needs .cos_cache"),
        ("GroupQueryAttention", chunk(2, 9, [5], [3], 9), GROUPS, "3 tokens; expected 0 to 2"),
        ("GroupQueryAttention", chunk(4, 9, [2], [3], 9), GROUPS, "2 tokens; expected 3 to 9"),
        ("GroupQueryAttention", step(1, 3, [9]), {**GROUPS, **SLIDING}, "holds 3 tokens"),
        ("GroupQueryAttention", step(1, 4, [5]), quantised(8), 'needs input "k_scale"'),
        ("GroupQueryAttention", QUANTISED_STEP, quantised(4), "is i8; expected u8"),
        ("GroupQueryAttention", QUANTISED_STEP, quantised(8, "PER_CHANNEL"), "expected 32"),
        ("GroupQueryAttention", QUANTISED_STEP, GROUPS, "is i8; expected f32"),
        ("RotaryEmbedding", [X, np.array([62]), *tables()], {}, "out of range"),
        ("RotaryEmbedding", [X, np.array([-1]), *tables()], {}, "cannot be negative"),
        ("RotaryEmbedding", [X, np.array([1, 2]), *tables()], {}, "2 position ids"),
    ],
)
def test_refused(op, inputs, options, message):
    check_refused(node(op, inputs, **options), inputs, message)
