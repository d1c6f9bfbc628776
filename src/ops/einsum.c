/* Einstein sums, taken two operands at a time from the left, so that each step is a contraction. */
#include "ops/common.h"

#include <string.h>

/* An axis's label is its letter. The axes of an ellipsis take the codes below the letters, and the
 * last of them is always the highest. */
enum { ELLIPSIS_END = FRIT_MAX_RANK, LABELS = 128 };

typedef struct labelled {
    buffer *tensor;
    int_list labels;
} labelled;

typedef struct equation {
    const op_call *call;
    const char *text, *at;
    int spread; /* the most axes that an ellipsis stands for */
    expr sizes[LABELS];
    int uses[LABELS]; /* by the output and by the operands that are still to be taken */
} equation;

static _Noreturn void reject_equation(const equation *self, const char *reason) {
    REJECT(self->call, "the equation \"%s\" %s", self->text, reason);
}

static bool skip_over(equation *self, const char *token) {
    self->at += strspn(self->at, " ");
    if (strncmp(self->at, token, strlen(token)) != 0) return false;
    self->at += strlen(token);
    return true;
}

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/* The labels of an operand, or of the output if `tensor` is NULL. */
static int_list read_term(equation *self, const buffer *tensor) {
    arena *memory = self->call->r->memory;
    int_list letters = {0}, labels = {0};
    int ellipsis = -1;
    for (;;) {
        if (ellipsis < 0 && skip_over(self, "...")) ellipsis = letters.count;
        self->at += strspn(self->at, " ");
        if (!is_letter(*self->at)) break;
        PUSH(memory, letters, (unsigned char)*self->at++);
    }
    int spread = tensor ? tensor->shape.rank - letters.count : ellipsis < 0 ? 0 : self->spread;
    if (spread < 0 || (spread && ellipsis < 0))
        reject_equation(
            self, arena_format(memory, "names %d axes of %s", letters.count, buffer_text(tensor)));
    if (spread > self->spread) self->spread = spread;
    for (int i = 0; i <= letters.count; i++) {
        for (int j = spread; i == ellipsis && j > 0; j--) PUSH(memory, labels, ELLIPSIS_END - j);
        if (i < letters.count) PUSH(memory, labels, letters.at[i]);
    }
    return labels;
}

static bool has_label(int_list labels, int label) {
    EACH (item, labels)
        if (*item == label) return true;
    return false;
}

static int_list read_output(equation *self) {
    int_list labels = {0};
    bool stated = skip_over(self, "->");
    if (stated) labels = read_term(self, NULL);
    for (int label = 0; !stated && label < LABELS; label++)
        if (label < ELLIPSIS_END ? self->uses[label] > 0 : self->uses[label] == 1)
            PUSH(self->call->r->memory, labels, label);
    if (*self->at)
        reject_equation(self,
                        arena_format(self->call->r->memory, "cannot be read at \"%s\"", self->at));
    for (int i = 0; i < labels.count; i++) {
        if (!self->uses[labels.at[i]] || has_label((int_list){labels.at, i}, labels.at[i]))
            reject_equation(self, "repeats a letter in its output, or has a new one there");
        self->uses[labels.at[i]]++;
    }
    return labels;
}

/* The axes of an ellipsis broadcast. A letter's do only where their size is known to be 1. */
static void note_sizes(equation *self, labelled operand) {
    for (int axis = 0; axis < operand.labels.count; axis++) {
        int label = operand.labels.at[axis];
        expr size = operand.tensor->shape.at[axis], *known = &self->sizes[label];
        self->uses[label]++;
        if (!*known || is_number(*known, 1)) {
            *known = size;
        } else if (label < ELLIPSIS_END) {
            buffer a = shaped_like(operand.tensor, (dims){1, {*known}});
            buffer b = shaped_like(operand.tensor, (dims){1, {size}});
            *known = broadcast_pair(&a, &b, 0).at[0];
        } else if (!is_number(size, 1)) {
            routine *r = self->call->r;
            require(r, equal(*known, size),
                    arena_format(r->memory, "the letter %c stands for both " DETAIL " and " DETAIL,
                                 label),
                    (details){{*known, size}});
            if (is_constant(size)) *known = size;
        }
    }
}

static dims by_label(const routine *r, const expr values[LABELS], int_list labels) {
    dims picked = {valid_rank(r, labels.count)};
    for (int axis = 0; axis < labels.count; axis++) picked.at[axis] = values[labels.at[axis]];
    return picked;
}

/* The product of one or two operands, summed over the labels that are not `kept`. */
static labelled contracted(const equation *self, const labelled operands[], int count,
                           int_list kept) {
    routine *r = self->call->r;
    stage *s = stage_begin(r, by_label(r, self->sizes, kept));
    expr index[LABELS] = {0}, factors[2];
    for (int axis = 0; axis < kept.count; axis++) index[kept.at[axis]] = s->index.at[axis];
    for (int i = 0; i < count; i++) {
        int_list labels = operands[i].labels;
        EACH (label, labels)
            if (!index[*label]) index[*label] = stage_reduce(s, self->sizes[*label]);
        dims at = by_label(r, index, labels), whole = operands[i].tensor->shape;
        EACH (label, labels)
            if (*label < ELLIPSIS_END) whole.at[label - labels.at] = self->sizes[*label];
        factors[i] =
            load(operands[i].tensor, broadcast_index(operands[i].tensor->shape, whole, at));
    }
    expr value = factors[0];
    if (count == 2)
        value = s->reduce.count ? stage_dot(s, value, factors[1]) : mul(value, factors[1]);
    if (count == 1 && s->reduce.count) value = stage_sum(s, value);
    return (labelled){stage_end(s, value->type, value), kept};
}

/* The labels of `a` and `b` that something later needs: shared ones first, as a batch. */
static int_list still_needed(const equation *self, int_list a, int_list b) {
    int_list kept = {0};
    const int_list sources[] = {a, a, b};
    for (int i = 0; i < COUNT_OF(sources); i++)
        EACH (label, sources[i])
            if (self->uses[*label] && (i || has_label(b, *label)) && !has_label(kept, *label))
                PUSH(self->call->r->memory, kept, *label);
    return kept;
}

static void lower_einsum(op_call *call) {
    const char *text_given = node_attribute(call->node, "equation")->string;
    equation self = {call, text_given, text_given};
    labelled *operands = NEW_ARRAY(call->r->memory, labelled, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        operands[i] = (labelled){call->in[i], read_term(&self, call->in[i])};
        note_sizes(&self, operands[i]);
        if (skip_over(&self, ",") != (i + 1 < call->input_count))
            reject_equation(&self, "does not have one term for each input");
    }
    int_list output = read_output(&self);
    labelled total = operands[0];
    if (call->input_count == 1) total = contracted(&self, &total, 1, output);
    EACH (label, operands[0].labels) self.uses[*label]--;
    for (int i = 1; i < call->input_count; i++) {
        EACH (label, operands[i].labels) self.uses[*label]--;
        int_list kept = i + 1 < call->input_count
                            ? still_needed(&self, total.labels, operands[i].labels)
                            : output;
        total = contracted(&self, (labelled[]){total, operands[i]}, 2, kept);
    }
    stage *s = stage_begin(call->r, total.tensor->shape);
    give(call, stage_end(s, call->dtype, load(total.tensor, s->index)));
}

const op_def einsum_ops[] = {
    {"Einsum", .inputs = {{"Inputs", .use = FRIT_VARIADIC}}, .outputs = {"Output"},
     .types = NUMBERS, .attributes = {{"equation", FRIT_ATTR_STRING, .required = true}},
     .doc = "Operands are multiplied two at a time from the left. A letter's axis broadcasts only "
            "if its size is 1 in the model.",
     .lower = lower_einsum},
    {0},
};
