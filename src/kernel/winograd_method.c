/* The matrices of F(2, 3) and F(4, 3), and applying one to a tile of expressions. */
#include "kernel/winograd_method.h"

#include <math.h>

/* The first interpolates at 0, 1, -1 and infinity. The second's 0, ±3/4, ±3/2 and infinity lose
 * fewer digits than whole numbers would. */
const method METHODS[METHOD_COUNT] = {
    {{4, 4, {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}}},
     {4, TAPS, {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}},
     {2, 4, {{1, 1, 1, 0}, {0, 1, -1, 1}}}},
    {{6,
      6,
      {{81. / 64, 0, -45. / 16, 0, 1, 0},
       {0, -27. / 16, -9. / 4, 3. / 4, 1, 0},
       {0, 27. / 16, -9. / 4, -3. / 4, 1, 0},
       {0, -27. / 32, -9. / 16, 3. / 2, 1, 0},
       {0, 27. / 32, -9. / 16, -3. / 2, 1, 0},
       {0, 81. / 64, 0, -45. / 16, 0, 1}}},
     {6,
      TAPS,
      {{64. / 81, 0, 0},
       {-128. / 243, -32. / 81, -8. / 27},
       {-128. / 243, 32. / 81, -8. / 27},
       {32. / 243, 16. / 81, 8. / 27},
       {32. / 243, -16. / 81, 8. / 27},
       {0, 0, 1}}},
     {4,
      6,
      {{1, 1, 1, 1, 1, 0},
       {0, 3. / 4, -3. / 4, 3. / 2, -3. / 2, 0},
       {0, 9. / 16, 9. / 16, 9. / 4, 9. / 4, 0},
       {0, 27. / 64, -27. / 64, 27. / 8, -27. / 8, 1}}}},
};

static expr plus_multiple(expr sum, expr x, double factor) {
    if (!sum) return mul(x, number(x, factor));
    if (fabs(factor) == 1) return (factor > 0 ? add : sub)(sum, x);
    return multiply_add(x, number(x, factor), sum);
}

/* Rows for opposite points differ only in the signs of their odd terms, and columns for them only
 * in sign. Sums are arranged so that such pairs share their parts. */
static expr combination(const double row[], int count, const expr values[], int stride) {
    expr parts[2] = {0};
    double odd_sign = 0;
    for (int i = count - 1; i >= 0; i--) {
        expr x = values[(ptrdiff_t)i * stride];
        if (row[i] == 0) continue;
        if (i && i % 2 == 0 && fabs(row[i]) == fabs(row[i - 1])) {
            i--;
            x = (row[i] == row[i + 1] ? add : sub)(values[(ptrdiff_t)i * stride], x);
            parts[0] = plus_multiple(parts[0], x, row[i]);
        } else if (i % 2) {
            if (odd_sign == 0) odd_sign = row[i];
            parts[1] = plus_multiple(parts[1], x, row[i] / odd_sign);
        } else {
            parts[0] = plus_multiple(parts[0], x, row[i]);
        }
    }
    return parts[1] ? plus_multiple(parts[0], parts[1], odd_sign) : parts[0];
}

/* Applies the matrix along each axis of a tile, in place. */
void transform(const matrix *by, int windows, expr values[MOST_VALUES]) {
    for (int axis = 0; axis < windows; axis++) {
        int outer = power(by->rows, axis), inner = power(by->columns, windows - 1 - axis);
        int count = outer * by->rows * inner;
        expr next[MOST_VALUES];
        for (int i = 0; i < count; i++)
            next[i] = combination(by->at[i / inner % by->rows], by->columns,
                                  &values[i / (inner * by->rows) * inner * by->columns + i % inner],
                                  inner);
        for (int i = 0; i < count; i++) values[i] = next[i];
    }
}
