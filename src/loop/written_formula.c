/* Reading, multiplying, comparing and printing size formulas. */
#include "loop/written_formula.h"

#include "base/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TERMS = 256, MAX_DEGREE = 64 };

#define DIGITS "0123456789"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

static bool same_sizes(const monomial *a, const monomial *b) {
    EACH (size, a->sizes) {
        if (monomial_power(a, *size) != monomial_power(b, *size)) return false;
    }
    return a->sizes.count == b->sizes.count;
}

static int64_t bounded_factor(arena *memory, double factor) {
    if (factor > (double)MAX_EXTENT || factor < -(double)MAX_EXTENT)
        fail(memory, FRIT_BAD_MODEL, "a formula has a number beyond the limit of 2^47");
    return (int64_t)factor;
}

static void add_term(arena *memory, formula *sum, monomial term) {
    if (!term.factor) return;
    EACH (like, *sum) {
        if (!same_sizes(like, &term)) continue;
        like->factor = bounded_factor(memory, (double)(like->factor + term.factor));
        if (!like->factor) *like = sum->at[--sum->count];
        return;
    }
    if (sum->count == MAX_TERMS)
        fail(memory, FRIT_UNSUPPORTED, "a formula has more than %d terms", MAX_TERMS);
    PUSH(memory, *sum, term);
}

static void multiply_by_size(arena *memory, monomial *term, int size) {
    if (term->sizes.count == MAX_DEGREE)
        fail(memory, FRIT_UNSUPPORTED, "a formula multiplies more than %d sizes", MAX_DEGREE);
    PUSH(memory, term->sizes, size);
    int *sizes = term->sizes.at;
    for (int i = term->sizes.count - 1; i > 0 && sizes[i - 1] > size; i--) {
        sizes[i] = sizes[i - 1];
        sizes[i - 1] = size;
    }
}

formula formula_number(arena *memory, int64_t value) {
    formula result = {0};
    add_term(memory, &result, (monomial){value});
    return result;
}

formula formula_size(arena *memory, int size) {
    formula result = formula_number(memory, 1);
    multiply_by_size(memory, result.at, size);
    return result;
}

formula formula_product(arena *memory, formula a, formula b) {
    formula result = {0};
    EACH (left, a) {
        EACH (right, b) {
            monomial term = {bounded_factor(memory, (double)left->factor * (double)right->factor)};
            EACH (size, left->sizes) multiply_by_size(memory, &term, *size);
            EACH (size, right->sizes) multiply_by_size(memory, &term, *size);
            add_term(memory, &result, term);
        }
    }
    return result;
}

bool formula_equal(formula a, formula b) {
    int shared = 0;
    EACH (left, a) {
        EACH (right, b) shared += left->factor == right->factor && same_sizes(left, right);
    }
    return shared == a.count && shared == b.count;
}

bool formula_is_one(formula f) { return f.count == 1 && f.at->factor == 1 && !f.at->sizes.count; }

int monomial_power(const monomial *term, int size) {
    int power = 0;
    EACH (factor, term->sizes) power += *factor == size;
    return power;
}

/* ---- Text ---- */

bool is_identifier(const char *name) {
    return *name && !strspn(name, DIGITS) && !name[strspn(name, WORD_CHARACTERS)];
}

typedef struct reader {
    arena *memory;
    const size_names *names;
    const char *source, *at;
} reader;

static bool accept(reader *in, char wanted) {
    in->at += strspn(in->at, " ");
    if (*in->at != wanted) return false;
    in->at++;
    return true;
}

static _Noreturn void malformed(const reader *in) {
    fail(in->memory, FRIT_BAD_MODEL,
         "cannot read the formula \"%s\" at character %d: expected sizes and whole numbers, joined "
         "by +, - and *",
         in->source, (int)(in->at - in->source) + 1);
}

static void read_factor(reader *in, monomial *term) {
    in->at += strspn(in->at, " ");
    size_t length = strspn(in->at, WORD_CHARACTERS);
    const char *word = arena_format(in->memory, "%.*s", (int)length, in->at);
    if (is_identifier(word)) {
        const int *size = map_get_name(&in->names->numbers, word);
        if (!size)
            fail(in->memory, FRIT_BAD_MODEL, "the formula \"%s\" uses \"%s\", which is not a size",
                 in->source, word);
        multiply_by_size(in->memory, term, *size);
    } else if (length && strspn(word, DIGITS) == length) {
        int64_t value = bounded_factor(in->memory, strtod(word, NULL));
        term->factor = bounded_factor(in->memory, (double)term->factor * (double)value);
    } else {
        malformed(in);
    }
    in->at += length;
}

formula formula_parse(arena *memory, const size_names *names, const char *source) {
    reader in = {memory, names, source, source};
    formula sum = {0};
    bool negative = accept(&in, '-');
    do {
        monomial term = {negative ? -1 : 1};
        do read_factor(&in, &term);
        while (accept(&in, '*'));
        add_term(memory, &sum, term);
        negative = accept(&in, '-');
    } while (negative || accept(&in, '+'));
    if (*in.at) malformed(&in);
    return sum;
}

const char *formula_text(arena *memory, const size_names *names, formula f) {
    text out = {memory};
    EACH (term, f) {
        text_add(&out, "%s", term->factor < 0 ? "-" : term == f.at ? "" : "+");
        bool has_number = imaxabs(term->factor) != 1 || !term->sizes.count;
        if (has_number) text_add(&out, "%jd", imaxabs(term->factor));
        EACH (size, term->sizes) {
            bool first = !has_number && size == term->sizes.at;
            text_add(&out, "%s%s", first ? "" : "*", names->by_number.at[*size]);
        }
    }
    return f.count ? text_chars(&out) : "0";
}

expr formula_expr(expr_pool *pool, const expr sizes[], formula f) {
    expr sum = index_constant(pool, 0);
    EACH (term, f) {
        expr product = index_constant(pool, term->factor);
        EACH (size, term->sizes) product = mul(product, sizes[*size]);
        sum = add(sum, product);
    }
    return sum;
}
