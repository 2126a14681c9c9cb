"""Products of vectors and matrices."""

from harness import Case, Op, Raises, T


def matmul(x, y, transpose_x=False, transpose_y=False):
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    return x @ (y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y)


ROWS = [
    Op(
        "matmul",
        matmul,
        dtypes=("float32", "float64"),
        cases=[Case(T(2, 3, 4), T(4, 5)), Case(T(4), T(2, 5, 4), transpose_y=True)],
        errors=[Raises(ValueError, "4 columns but y has 5 rows", Case(T(3, 4), T(5, 2)))],
    ),
]
