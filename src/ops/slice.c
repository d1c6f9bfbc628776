/* Views that cut tensors apart, join them or add a border. */
#include "ops/common.h"

#include "base/tensor.h"
#include "expr/polynomial.h"
#include "loop/control.h"

/* The elements at `first + i * step` along each axis. */
typedef struct window {
    dims shape, first, step;
} window;

static window whole_of(const buffer *source) {
    window all = {source->shape, {source->shape.rank}, {source->shape.rank}};
    for (int axis = 0; axis < source->shape.rank; axis++) {
        all.first.at[axis] = size_of(source->owner, 0);
        all.step.at[axis] = size_of(source->owner, 1);
    }
    return all;
}

static buffer *seen_through(const buffer *source, const window *view) {
    stage *s = stage_begin(source->owner, view->shape);
    dims index = s->index;
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = add(view->first.at[axis], mul(index.at[axis], view->step.at[axis]));
    return stage_end(s, source->dtype, load(source, index));
}

/* Files say "to the end" with huge numbers, which must not enter arithmetic. */
static expr tamed(expr value) {
    return clamp(value, integer(value, -MAX_EXTENT), integer(value, MAX_EXTENT));
}

/* ---- Slice ---- */

static expr slice_bound(expr given, expr size, expr low, expr high) {
    if (given->low >= MAX_EXTENT) return high;
    if (given->high <= -MAX_EXTENT) return minimum(low, high);
    expr place = from_end(given->low < 0 ? tamed(given) : given, size);
    return place == high ? high : clamp(place, low, high);
}

static void slice_axis(window *view, int axis, expr start, expr end, expr step) {
    expr size = view->shape.at[axis], zero = zero_like(size), distance;
    if (step->value.i > 0) {
        /* Bounds that cross leave nothing anyway. Unclamped, x[1:] has the size of x[:-1]. */
        if (start->low < 0 || start->high > INT32_MAX) start = slice_bound(start, size, zero, size);
        distance = sub(slice_bound(end, size, integer(size, -MAX_EXTENT), size), start);
    } else {
        start = slice_bound(start, size, zero, plus(size, -1));
        distance = sub(start, slice_bound(end, size, integer(size, -1), plus(size, -1)));
    }
    view->shape.at[axis] = ceil_div(maximum(distance, zero), maximum(step, negate(step)));
    view->first.at[axis] = start;
    view->step.at[axis] = step;
}

static void lower_slice(op_call *call) {
    enum { DATA, STARTS, ENDS, AXES, STEPS };
    buffer **in = call->in;
    int_list axes = listed_axes(call, in[AXES], in[DATA]->shape.rank);
    expr_list steps = in[STEPS] ? buffer_constants(in[STEPS]) : (expr_list){0};
    expr_list starts = size_list(call, STARTS), ends = size_list(call, ENDS);
    int count = starts.count;
    if (ends.count != count || (in[AXES] ? axes.count != count : axes.count < count) ||
        (in[STEPS] && steps.count != count))
        REJECT(call,
               "starts, ends, axes and steps must be equally long, and no longer than the "
               "rank of %s",
               buffer_text(in[DATA]));
    window view = whole_of(in[DATA]);
    for (int i = 0; i < count; i++) {
        expr step = in[STEPS] ? tamed(steps.at[i]) : size_of(call->r, 1);
        if (is_number(step, 0)) REJECT(call, "the step on axis %d is zero", axes.at[i]);
        slice_axis(&view, axes.at[i], starts.at[i], ends.at[i], step);
    }
    give(call, seen_through(in[DATA], &view));
}

/* ---- Split ---- */

/* With "num_outputs" the last part may be smaller. Only parts that the node uses are listed. */
static expr_list even_parts(const op_call *call, expr size) {
    routine *r = call->r;
    bool counted = node_attribute(call->node, "num_outputs");
    int64_t count = counted ? attribute_int(call, "num_outputs") : call->node->outputs.count;
    if (count < 1 || count > MAX_NODES)
        REJECT(call, "it cannot make %" PRId64 " parts; the limit is %d", count, MAX_NODES);
    expr part = ceil_div(size, size_of(r, count)), last = sub(size, times(part, count - 1));
    require(r, counted ? invert(is_negative(last)) : equal(last, part),
            "an axis of size " DETAIL " cannot be split into " DETAIL " equal parts",
            (details){{size, size_of(r, count)}});
    expr_list parts = {0};
    for (int i = 0; i < count && i < call->node->outputs.count; i++)
        PUSH(r->memory, parts, counted && i == count - 1 ? maximum(last, size_of(r, 0)) : part);
    return parts;
}

static void lower_split(op_call *call) {
    enum { LONGEST_SUM = 8 }; /* else each part's kernel would add up all the sizes before it */
    buffer *x = call->in[0];
    int axis = axis_attribute(call);
    if (call->in[1] && node_attribute(call->node, "num_outputs"))
        REJECT(call, "it has both input \"split\" and attribute \"num_outputs\"");
    expr_list parts =
        call->in[1] ? parts_input(call, 1, x->shape.at[axis]) : even_parts(call, x->shape.at[axis]);
    window view = whole_of(x);
    EACH (part, parts) {
        view.shape.at[axis] = *part;
        give(call, seen_through(x, &view));
        expr next = add(view.first.at[axis], *part);
        view.first.at[axis] = term_count(next) < LONGEST_SUM ? next : size_as_symbol(call->r, next);
    }
}

/* ---- Concat ---- */

typedef struct joining {
    buffer **parts;
    expr *offsets; /* where each part begins */
    int axis;
    dims index;
} joining;

/* A balanced tree of choices among the parts from `begin` up to `end`. */
static expr load_joined(const joining *join, int begin, int end) {
    expr position = join->index.at[join->axis];
    if (end - begin == 1)
        return load(join->parts[begin],
                    dims_with(join->index, join->axis, sub(position, join->offsets[begin])));
    int middle = (begin + end) / 2;
    expr early = less(position, join->offsets[middle]);
    if (is_true(early)) return load_joined(join, begin, middle);
    if (is_false(early)) return load_joined(join, middle, end);
    expr first = load_joined(join, begin, middle);
    return choose_guarded(early, first, load_joined(join, middle, end));
}

static void require_same_rank(const buffer *first, const buffer *part) {
    if (part->shape.rank != first->shape.rank)
        fail(first->owner->memory, FRIT_BAD_MODEL, "cannot join %s with %s: their ranks differ",
             buffer_text(first), buffer_text(part));
}

static bool has_many_sizes(buffer *const parts[], int part_count, int along) {
    map sizes = {0};
    for (int i = 0; part_count > DEEPEST_SIZE && i < part_count; i++) {
        const dims *shape = &parts[i]->shape;
        if (along < shape->rank && !is_constant(shape->at[along]) &&
            map_number(parts[i]->owner->memory, &sizes, shape->at[along]) == DEEPEST_SIZE)
            return true;
    }
    return false;
}

/* Each part's kernel would add up the sizes of all the others. Runs of parts share their kernels
 * instead, at the price of one more copy. */
static buffer *joined_in_runs(buffer *const parts[], int part_count, int along) {
    enum { RUN = 32 };
    routine *r = parts[0]->owner;
    buffer_list runs = {0};
    for (int first = 0; first < part_count; first += RUN) {
        int rest = part_count - first;
        require_same_rank(parts[0], parts[first]);
        const buffer *run = concatenated(parts + first, rest < RUN ? rest : RUN, along);
        expr length = run->shape.at[along];
        if (!is_constant(length)) length = size_as_symbol(r, length);
        stage *s = stage_begin(r, dims_with(run->shape, along, length));
        PUSH(r->memory, runs, stage_end(s, run->dtype, load(run, s->index)));
    }
    return concatenated(runs.at, runs.count, along);
}

buffer *concatenated(buffer *const parts[], int part_count, int along) {
    if (has_many_sizes(parts, part_count, along)) return joined_in_runs(parts, part_count, along);
    const buffer *first = parts[0];
    routine *r = first->owner;
    joining join = {NEW_ARRAY(r->memory, buffer *, part_count),
                    NEW_ARRAY(r->memory, expr, part_count), along};
    dims shape = dims_with(first->shape, join.axis, size_of(r, 0));
    int count = 0;
    for (int i = 0; i < part_count; i++) {
        buffer *part = parts[i];
        require_same_rank(first, part);
        for (int axis = 0; axis < shape.rank; axis++) {
            if (axis == join.axis) continue;
            expr size = matching_size(first, axis, part, axis);
            if (is_constant(size)) shape.at[axis] = size;
        }
        if (is_number(part->shape.at[join.axis], 0)) continue;
        join.parts[count] = part;
        join.offsets[count++] = shape.at[join.axis];
        shape.at[join.axis] = add(shape.at[join.axis], part->shape.at[join.axis]);
    }
    if (!count) return parts[0];
    stage *s = stage_begin(r, shape);
    join.index = s->index;
    return stage_end(s, first->dtype, load_joined(&join, 0, count));
}

static void lower_concat(op_call *call) {
    give(call, concatenated(call->in, call->input_count, axis_attribute(call)));
}

/* ---- Pad and Trilu ---- */

typedef enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

/* Brings a position from the border back among `size` elements. */
static expr folded_back(pad_mode mode, expr position, expr size) {
    expr last = plus(size, -1);
    if (mode == PAD_EDGE) return maximum(minimum(position, last), zero_like(size));
    if (mode == PAD_WRAP) return mod(position, size);
    expr period = at_least_one(times(last, 2)), phase = mod(position, period);
    return minimum(phase, sub(period, phase));
}

/* Negative pads crop, and that comes first. Leaves in `before` and `shape` what remains to do. */
static buffer *crop_for_pad(const op_call *call, dims *before, dims *shape) {
    routine *r = call->r;
    buffer *x = call->in[0];
    int_list axes = listed_axes(call, call->in[3], x->shape.rank);
    expr_list pads = size_list(call, 1);
    if (pads.count != 2 * axes.count)
        REJECT(call, "input \"pads\" has %d values; expected %d", pads.count, 2 * axes.count);
    window kept = whole_of(x);
    *before = kept.first;
    *shape = x->shape;
    expr zero = size_of(r, 0);
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.at[i];
        expr size = x->shape.at[axis], head = tamed(pads.at[i]),
             tail = tamed(pads.at[axes.count + i]);
        shape->at[axis] = valid_size(r, add(size, add(head, tail)), "a size after padding");
        before->at[axis] = maximum(head, zero);
        kept.first.at[axis] = maximum(negate(head), zero);
        kept.shape.at[axis] =
            maximum(add(size, add(minimum(head, zero), minimum(tail, zero))), zero);
    }
    return seen_through(x, &kept);
}

/* `length` places of the last axis from `first` on, for a mode that copies its border. With
 * `inside`, none of them is in the border. */
static buffer *padded_columns(const buffer *x, pad_mode mode, dims before, dims shape, expr first,
                              expr length, bool inside) {
    int last = shape.rank - 1;
    stage *s = stage_begin(x->owner, dims_with(shape, last, length));
    dims index = dims_with(s->index, last, add(first, s->index.at[last]));
    for (int axis = 0; axis <= last; axis++) {
        index.at[axis] = sub(index.at[axis], before.at[axis]);
        if (x->shape.at[axis] != shape.at[axis] && !(inside && axis == last))
            index.at[axis] = folded_back(mode, index.at[axis], x->shape.at[axis]);
    }
    return stage_end(s, x->dtype, load(x, index));
}

/* The middle of a long row is apart from its borders, so that it is a plain copy. */
static buffer *padded_by_copies(buffer *x, pad_mode mode, dims before, dims shape) {
    enum { LONG_ROW = 64 };
    routine *r = x->owner;
    require(r,
            either(invert(is_zero(element_count(r, x->shape))), is_zero(element_count(r, shape))),
            "an empty tensor can only be padded with a constant", (details){0});
    if (!shape.rank) return x;
    int last = shape.rank - 1;
    expr zero = size_of(r, 0), head = before.at[last], middle = x->shape.at[last],
         end = add(head, middle);
    if (middle == shape.at[last] || middle->high < LONG_ROW || !is_constant(head) ||
        !is_constant(sub(shape.at[last], end)) || sub(shape.at[last], end)->low < 0)
        return padded_columns(x, mode, before, shape, zero, shape.at[last], false);
    buffer *parts[] = {
        padded_columns(x, mode, before, shape, zero, head, false),
        padded_columns(x, mode, before, shape, head, middle, true),
        padded_columns(x, mode, before, shape, end, sub(shape.at[last], end), false)};
    return concatenated(parts, COUNT_OF(parts), last);
}

static void lower_pad(op_call *call) {
    routine *r = call->r;
    pad_mode mode = (pad_mode)attribute_int(call, "mode");
    dims before, shape;
    buffer *x = crop_for_pad(call, &before, &shape);
    if (mode != PAD_CONSTANT) {
        give(call, padded_by_copies(x, mode, before, shape));
        return;
    }
    buffer *fill = call->in[2] ? scalar_input(call, 2) : NULL;
    stage *s = stage_begin(r, shape);
    dims index = s->index;
    expr inside = bool_constant(r->pool, true);
    for (int axis = 0; axis < shape.rank; axis++) {
        expr size = x->shape.at[axis], position = sub(index.at[axis], before.at[axis]);
        if (size == shape.at[axis]) continue;
        inside = both(inside, in_range(position, size));
        index.at[axis] = position;
    }
    expr border = fill ? load_scalar(fill) : cast(size_of(r, 0), dtype_computed(x->dtype));
    expr value =
        is_false(inside) ? border : choose(inside, guarded(load(x, index), inside), border);
    give(call, stage_end(s, x->dtype, value));
}

static void lower_trilu(op_call *call) {
    buffer *x = call->in[0];
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    expr diagonal = call->in[1] ? tamed(cast(load_scalar(scalar_input(call, 1)), DTYPE_INDEX))
                                : size_of(call->r, 0);
    stage *s = stage_begin(call->r, x->shape);
    expr here = sub(s->index.at[x->shape.rank - 1], s->index.at[x->shape.rank - 2]);
    expr kept =
        attribute_int(call, "upper") ? less_equal(diagonal, here) : less_equal(here, diagonal);
    expr value = load(x, s->index);
    give(call, stage_end(s, x->dtype, choose(kept, value, zero_like(value))));
}

const op_def slice_ops[] = {
    {"Slice", .axes = AXES_OF_FIRST,
     .inputs = {{"data"},
                {"starts", INDICES},
                {"ends", INDICES},
                {"axes", INDICES, FRIT_OPTIONAL},
                {"steps", INDICES, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = ALL_DTYPES, .lower = lower_slice},
    {"Split", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"split", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"outputs"}, .types = ALL_DTYPES, .attributes = {{"axis"}, {"num_outputs"}},
     .lower = lower_split},
    {"Concat", .axes = AXES_OF_ALL, .inputs = {{"inputs", .use = FRIT_VARIADIC}},
     .outputs = {"concat_result"}, .types = ALL_DTYPES, .attributes = {{"axis", .required = true}},
     .lower = lower_concat},
    {"Pad", .axes = AXES_OF_FIRST,
     .inputs = {{"data"},
                {"pads", I64_ONLY},
                {"constant_value", .use = FRIT_OPTIONAL},
                {"axes", INDICES, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = ALL_DTYPES,
     .attributes = {{"mode", FRIT_ATTR_STRING, .choices = {"constant", "reflect", "edge", "wrap"}}},
     .lower = lower_pad},
    {"Trilu", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"k", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = ALL_DTYPES, .attributes = {{"upper", FRIT_ATTR_INT, 1}},
     .lower = lower_trilu},
    {0},
};
