"""Messages along edges, segments, and sampling and renumbering graphs."""

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T

SOURCES, TARGETS = np.array([0, 1, 2, 0]), np.array([1, 2, 1, 1], "int32")
# Node 0 has the neighbours 3, 7 and 5; node 1 has none; node 2 has 0 and 9.
ROW, COLPTR, NODES = np.array([3, 7, 5, 0, 9]), np.array([0, 3, 3, 5]), np.array([2, 0, 1])
MESSAGES = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
BAD_SOURCE = np.array([0, 1, 3, 0])


def segments(x, ids, how, size=None):
    rows = [x[ids == i] for i in range(size or ids.max() + 1)]
    reduced = [getattr(r, how.lower())(0) if len(r) else np.zeros(x.shape[1:]) for r in rows]
    return np.array(reduced).astype(x.dtype)


def message(x, y, how):
    rank = max(x.ndim, y.ndim, 2)
    return MESSAGES[how](*(np.expand_dims(v, list(range(1, 1 + rank - v.ndim))) for v in (x, y)))


def reindex(x, neighbors, counts):
    nodes = list(dict.fromkeys(np.concatenate([x, *neighbors])))
    sources = [nodes.index(node) for node in np.concatenate(neighbors)]
    targets = np.concatenate([np.arange(len(x)).repeat(count) for count in counts])
    return tuple(np.array(each, x.dtype) for each in (sources, targets, nodes))


def neighbours(*expected):
    """Each node's are among those `expected`, with no repeat. An id is 10 times its source."""

    def check(results, *arguments, sample_size=3, **keywords):
        found, counts, *ids = results
        assert counts.tolist() == [min(len(each), sample_size) for each in expected]
        for own, allowed in zip(np.split(found, counts.cumsum()), expected, strict=False):
            assert len(set(own) & allowed) == len(own)
        assert all((each == found * 10).all() for each in ids)

    return check


def segment(how):
    cases = [Case(T(4, 2), np.array([0, 0, 2, 2]))]
    errors = [Raises(ValueError, "3 rows", Case(T(3), TARGETS))]
    return Op(
        f"geometric.segment_{how}",
        lambda x, ids: segments(x, ids, how),
        cases,
        errors,
        ("float32", "int32"),
        grad=1,
    )


ROWS = [
    *map(segment, ["sum", "mean", "max", "min"]),
    Op(
        "_C_ops.segment_pool",
        segments,
        [Case(T(4), TARGETS, "MEAN")],
        [Raises(ValueError, "'any'", Case(T(4), TARGETS, "any"))],
        WIDE_FLOATS,
    ),
    Op(
        "geometric.send_u_recv",
        lambda x, src, dst, how="sum", size=None: segments(x[src], dst, how, size or len(x)),
        [Case(T(3, 2), SOURCES, TARGETS), Case(T(3), SOURCES, TARGETS, "MAX", 5)],
        [Raises(IndexError, "src_index", Case(T(3), BAD_SOURCE, TARGETS))],
    ),
    Op(
        "geometric.send_ue_recv",
        lambda x, y, src, dst, op, how: segments(message(x[src], y, op), dst, how, len(x)),
        [
            Case(T(3, 2), T(4), SOURCES, TARGETS, "mul", "mean"),
            Case(T(3, 2), T(4, 3, 1), SOURCES, TARGETS, "sub", "min"),
        ],
        [Raises(ValueError, "y must have 4 rows", Case(T(3), T(3), SOURCES, TARGETS))],
        WIDE_FLOATS,
    ),
    Op(
        "geometric.send_uv",
        lambda x, y, src, dst, op="add": message(x[src], y[dst], op),
        [
            Case(T(3, 2), T(3, 2), SOURCES, TARGETS),
            Case(T(3), T(3, low=1, high=2), SOURCES, TARGETS, "div"),
        ],
        [Raises(IndexError, "dst_index", Case(T(3), T(3), SOURCES, BAD_SOURCE))],
        WIDE_FLOATS,
    ),
    Op(
        "geometric.reindex_graph",
        lambda x, neighbors, count: reindex(x, [neighbors], [count]),
        [Case(NODES, np.array([8, 0, 5, 8, 2]), np.array([2, 0, 3], "int32"))],
        [Raises(ValueError, "adds up to 3", Case(NODES, ROW, NODES))],
        ["float32"],
    ),
    Op(
        "geometric.reindex_heter_graph",
        reindex,
        [Case(NODES, [ROW, np.array([9, 4, 1])], [np.array([2, 0, 3]), NODES])],
        [Raises(ValueError, "each kind of edge", Case(NODES, [ROW], [NODES, NODES]))],
        ["float32"],
    ),
    Op(
        "geometric.sample_neighbors",
        check=neighbours({0, 9}, {3, 5, 7}, set()),
        cases=[
            Case(
                ROW, COLPTR, np.tile(NODES, 9), sample_size=2, eids=ROW * 10, return_eids=True
            ).using(check=neighbours(*[{0, 9}, {3, 5, 7}, set()] * 9)),
            Case(ROW, COLPTR, NODES),
        ],
        random=True,
        errors=[Raises(ValueError, "needs eids", Case(ROW, COLPTR, NODES, return_eids=True))],
        dtypes=["float32"],
    ),
    Op(
        "geometric.weighted_sample_neighbors",
        check=neighbours({9}, {7}, set()),
        cases=[Case(ROW, COLPTR, T.of([0, 1, 0, 0, 2]), NODES, sample_size=1)],
        errors=[Raises(ValueError, "got -1", Case(ROW, COLPTR, T.of([-1] * 5), NODES))],
        dtypes=WIDE_FLOATS,
        grad=0,
    ),
    Op(
        "_C_ops.graph_sample_neighbors",
        check=neighbours({0, 9}, {3, 5, 7}, set()),
        cases=[Case(ROW, COLPTR, NODES, ROW * 10, None, -1, True, False)],
        errors=[
            Raises(ValueError, "got -2", Case(ROW, COLPTR, NODES, None, None, -2, False, False))
        ],
        dtypes=["float32"],
    ),
    Op(
        "_C_ops.weighted_sample_neighbors",
        check=neighbours({0, 9}, {3, 5, 7}, set()),
        cases=[Case(ROW, COLPTR, np.ones(5), NODES, None, -1, False)],
        errors=[Raises(ValueError, "5 rows", Case(ROW, COLPTR, np.ones(4), NODES, None, 1, False))],
        dtypes=["float32"],
    ),
]
