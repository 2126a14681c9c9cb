"""Sparse functions against the dense ones, in values and gradients, on seeded random tensors."""

import copy
import io
import pickle

import numpy as np
import pytest

import proa
from proa import nn, sparse
from proa.sparse.nn import functional as SF

F = nn.functional


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def leaf(rng, *shape):
    return proa.to_tensor(rng.standard_normal(shape), stop_gradient=False)


def coo(rng, shape, sparse_dim=None, count=9):
    """In no order, and with some indices repeated."""
    indices = np.stack([rng.integers(size, size=count) for size in shape[:sparse_dim]])
    values = leaf(rng, count, *shape[len(indices) :])
    return sparse.sparse_coo_tensor(indices, values, shape, stop_gradient=False)


def csr(rng, shape, count=9):
    x = coo(rng, shape, count=count).detach().to_sparse_csr()
    return sparse.sparse_csr_tensor(x.crows(), x.cols(), x.values(), shape, stop_gradient=False)


def hybrid(rng, shape, count=9):
    return coo(rng, shape, -1, count)


def stored(x):
    return (x.to_dense() != 0).astype(x.dtype)


def check(got, want, *inputs):
    got = got.to_dense() if got.is_sparse() else got
    np.testing.assert_allclose(got.numpy(), want.numpy(), atol=1e-9, strict=True)
    leaves = [x.values() if x.is_sparse() else x for x in inputs]
    seed = proa.to_tensor(np.random.default_rng(0).standard_normal(got.shape))
    if leaves:
        ours, theirs = (proa.grad(y, leaves, seed, retain_graph=True) for y in (got, want))
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-9)


formats = pytest.mark.parametrize("make", [coo, csr, hybrid])


def test_the_formats_hold_what_they_are_given():
    x = sparse.sparse_coo_tensor([[1, 0, 1, 1], [2, 1, 0, 2]], [1.0, 2, 3, 4])
    assert isinstance(x, proa.Tensor) and x.is_sparse_coo() and not x.is_coalesced()
    assert (x.shape, x.nnz(), x.sparse_dim(), x.dense_dim()) == ([2, 3], 4, 2, 0)
    assert x.to_dense().tolist() == [[0, 2, 0], [3, 0, 5]]
    assert x.coalesce().indices().tolist() == [[0, 1, 1], [1, 0, 2]]
    assert repr(x.to_sparse_csr()) == (
        f"Tensor(shape=[2, 3], dtype=paddle.float32, place={x.place}, stop_gradient=True, \n"
        "       crows=[0, 1, 3], \n       cols=[1, 0, 2], \n       values=[2., 3., 5.])"
    )
    stack = sparse.sparse_csr_tensor([0, 1, 2, 0, 0, 2], [0, 1, 0, 1], [1, 2, 3, 4])
    assert stack.to_dense().tolist() == [[[1, 0], [0, 2]], [[0, 0], [3, 4]]]
    narrow = sparse.cast(stack, "int32", "float64")
    assert (narrow.crows().dtype, narrow.dtype) == (proa.int32, proa.float64)
    assert sparse.cast(sparse.sparse_coo_tensor([[300]], [1]), "int8").indices().item() == 300


@formats
@pytest.mark.parametrize("count", [0, 1, 9])
def test_rearranging(rng, make, count):
    x = make(rng, [2, 3, 4], count=count)
    dense, order = x.to_dense(), rng.permutation(3).tolist()
    check(x.to_sparse_csr(), dense, x)
    check(dense.to_sparse_coo(2), dense)
    check(sparse.transpose(x, order), dense.transpose(order), x)
    for shape in ([-1, 4], [0, 2, 6]):
        check(sparse.reshape(x, shape), dense.reshape(shape), x)
    check(sparse.slice(x, [1, -1], [-2, 1], [9, 3]), dense[:, -2:, 1:3], x)
    check(sparse.slice(x, [0], [1], [1]), dense[1:1])
    check(sparse.sum(x, order[0]), dense.sum(order[0]), x)
    check(sparse.sum(x, order[1:], keepdim=True), dense.sum(order[1:], keepdim=True), x)
    check(sparse.sum(x), dense.sum().reshape([1] * (1 + x.is_sparse_csr())), x)


@formats
def test_elementwise(rng, make):
    x, y, z = make(rng, [3, 4]), make(rng, [3, 4]), leaf(rng, 3, 4)
    for name in ("add", "subtract", "multiply"):
        check(getattr(sparse, name)(x, y), getattr(proa, name)(x.to_dense(), y.to_dense()), x, y)
    check(sparse.divide(x, y), x.to_dense() / y.to_dense())
    check(sparse.divide(sparse.multiply(x, 3), 2), x.to_dense() * 1.5, x)
    check(sparse.tanh(sparse.pow(x.coalesce(), 2)), (x.to_dense() ** 2).tanh(), x)
    check(sparse.mask_as(z, x), z * stored(x), z)


@formats
@pytest.mark.parametrize("batch", [[], [2]])
def test_products(rng, make, batch):
    x, y, z = (make(rng, batch + shape) for shape in ([3, 4], [4, 5], [3, 5]))
    a, b, c = x.to_dense(), y.to_dense(), z.to_dense()
    check(sparse.addmm(c, x, b, 2, 3), 2 * c + 3 * a @ b, x, y, z)
    check(sparse.addmm(z, x, y, 2, 3), 2 * c + 3 * a @ b, x, y, z)
    check(sparse.masked_matmul(a, b, z), (a @ b) * stored(z), x, y)
    check(sparse.matmul(x, make(rng, [*batch, 4, 5], count=0)), c * 0)
    if not batch:
        check(sparse.mv(x, b[:, 0]), a @ b[:, 0], x, y)


@pytest.mark.parametrize("center", [False, True])
def test_pca_finds_a_low_rank_matrix(rng, center):
    x = coo(rng, [9, 7], count=3).detach()
    u, s, v = sparse.pca_lowrank(x, 4, center)
    check(u * s @ v.T, x.to_dense() - x.to_dense().mean(0) * center)


@formats
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(rng, make, axis):
    x = make(rng, [2, 3, 4])
    want = F.softmax(x.to_dense() + (stored(x) - 1) * 1e9, axis) * stored(x)
    check(sparse.nn.Softmax(axis)(x), want, x)


def test_attention(rng):
    q, k, v = (leaf(rng, 2, 2, 4, 3) for _ in range(3))
    layout = csr(rng, [4, 4, 4], count=60)
    keys, pairs = (proa.to_tensor((rng.random([n, 4]) < 0.8) * 1.0) for n in (2, 4))
    seen = stored(layout).reshape([2, 2, 4, 4]) * keys[:, None, None] * pairs
    want = F.softmax(q @ k.mT / 3**0.5 + (seen - 1) * 1e9) * seen @ v
    check(SF.attention(q, k, v, layout, keys, pairs), want, q, k, v)


@pytest.mark.parametrize(
    ("stride", "padding", "dilation"), [(1, 0, 1), ([2, 1], [1, 0, 2, 1], [1, 2]), (2, "SAME", 1)]
)
def test_convolutions(rng, stride, padding, dilation):
    x, weight, bias = hybrid(rng, [2, 5, 6, 2]), leaf(rng, 3, 3, 2, 4), leaf(rng, 4)

    def dense(x, weight, *settings):
        return F.conv2d(x, weight.transpose([3, 2, 0, 1]), *settings, data_format="NHWC")

    met = dense(stored(x), proa.ones_like(weight), None, stride, padding, dilation).sign()
    want = dense(x.to_dense(), weight, bias, stride, padding, dilation) * met
    check(SF.conv2d(x, weight, bias, stride, padding, dilation), want, x, weight, bias)
    want = dense(x.to_dense(), weight, bias, 1, dilation, dilation) * stored(x)[..., :1]
    check(SF.subm_conv2d(x, weight, bias, stride, padding, dilation), want, x, weight, bias)


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_max_pool(rng, ceil_mode):
    x = hybrid(rng, [2, 3, 4, 5, 2], count=30)
    lowered = x.to_dense() + (stored(x) - 1) * 1e9
    want = F.max_pool3d(lowered, 2, 2, [1, 0, 0], ceil_mode=ceil_mode, data_format="NDHWC")
    got = sparse.nn.MaxPool3D(2, padding=[1, 0, 0], ceil_mode=ceil_mode)(x)
    check(got, proa.where(want > -1e8, want, 0.0), x)


@pytest.mark.parametrize("count", [0, 2000])
def test_a_network_trains_on_a_grid_that_no_memory_could_hold(count):
    x = hybrid(np.random.default_rng(0), [2, *[10**5] * 3, 3], count).astype("float32")
    layers = sparse.nn
    net = nn.Sequential(
        *(layers.SubmConv3D(3, 4, 3), layers.BatchNorm(4), layers.ReLU()),
        *(layers.Conv3D(4, 2, 3, stride=2), layers.MaxPool3D(2), layers.LeakyReLU()),
    )
    net = layers.SyncBatchNorm.convert_sync_batchnorm(net)
    assert type(net[1]) is layers.SyncBatchNorm and net[0].weight.shape == [3, 3, 3, 3, 4]
    y = net(x)
    assert y.shape == [2, *[24999] * 3, 2]
    sparse.sum(sparse.transpose(y, [4, 1, 2, 3, 0])).backward()
    assert net[0].weight.grad.any().item() == (count > 0)


@formats
def test_a_leaf_has_a_sparse_gradient(rng, make):
    x, seed = make(rng, [3, 4]), make(rng, [3, 4]).detach()
    for given in (seed, seed.to_dense()):
        sparse.multiply(x, 2).backward(given)
        assert x.is_leaf and x.grad.is_sparse_csr() == x.is_sparse_csr()
        check(x.grad.values(), proa.grad(x.to_dense(), x.values(), 2 * seed.to_dense())[0])
        x.clear_gradient(False)
    assert x.grad is None


def test_to_static_takes_makes_and_gives_sparse_tensors(rng):
    x, y = csr(rng, [3, 4]).detach(), leaf(rng, 4, 2)
    captured = proa.jit.to_static(lambda y: sparse.matmul(x, y), full_graph=True)
    check(captured(y), x.to_dense() @ y, y)
    check(proa.jit.to_static(lambda y: y.to_sparse_csr(), full_graph=True)(y), y, y)
    squared = proa.jit.to_static(lambda a: sparse.multiply(a, sparse.add(a, a)), full_graph=True)
    for a in x, csr(rng, [3, 4]).detach(), proa.zeros([3, 4], x.dtype).to_sparse_csr():
        check(squared(a), 2 * a.to_dense() ** 2)
    assert len(squared._traced) <= 2


def test_a_sparse_network_is_saved_for_any_number_of_points(tmp_path):
    class Voxels(nn.Layer):
        def __init__(self):
            super().__init__()
            parts = sparse.nn.SubmConv3D(2, 3, 3), sparse.nn.BatchNorm(3), sparse.nn.ReLU()
            self.layers = nn.Sequential(*parts, sparse.nn.Conv3D(3, 2, 2), sparse.nn.MaxPool3D(2))

        def forward(self, indices, values):
            x = sparse.sparse_coo_tensor(indices, values, [1, 5, 5, 5, 2])
            return self.layers(x).to_dense()

    model, spec = Voxels(), proa.static.InputSpec
    model.eval()
    proa.jit.save(model, tmp_path / "model", [spec([4, None], "int64"), spec([None, 2])])
    loaded = proa.jit.load(tmp_path / "model")
    for count in 6, 1:
        indices = proa.arange(count * 4).reshape([4, count]) ** 2 % proa.to_tensor(
            [[1], [5], [4], [3]]
        )
        values = proa.randn([count, 2])
        np.testing.assert_allclose(loaded(indices, values), model(indices, values), atol=1e-5)


def test_copies_are_whole():
    x = csr(np.random.default_rng(0), [3, 4])
    layer = nn.Layer()
    layer.adjacency = x.detach()
    layer = copy.deepcopy(layer).to(x.place, "float64")
    twins = copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x.clone(), x.to("cpu")
    for twin in (*twins, layer.adjacency):
        assert twin.is_sparse_csr()
        check(twin, x.to_dense())
    with proa.no_grad():
        twins[0].values().zero_()
    assert x.values().all()


@pytest.mark.parametrize(
    "use",
    [
        proa.sin,
        np.asarray,
        bool,
        lambda x: x.sum(),
        lambda x: x[0],
        lambda x: x == 0,
        lambda x: x.to_dense() + x,
        lambda x: proa.concat([x, x]),
        lambda x: proa.grad(x.values(), x),
        lambda x: proa.save({"x": x}, io.BytesIO()),
        lambda x: sparse.sin(x.to_dense()),
        lambda x: x.to_dense().values(),
    ],
)
def test_sparse_and_dense_are_never_taken_for_each_other(use):
    with pytest.raises((TypeError, NotImplementedError), match=r"[Ss]parse"):
        use(coo(np.random.default_rng(0), [3, 4]))


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        ([[0, 3]], [3], "indices"),
        ([[0, -1]], [3], "indices"),
        ([[0, 1, 2]], [3], "do not make"),
        ([[0, 1]], [3, 2], "do not make"),
        ([[0, 1], [0, 1]], [2**40, 2**40], "2\\*\\*62"),
    ],
)
def test_bad_indices_are_refused(indices, shape, message):
    with pytest.raises(ValueError, match=message):
        sparse.sparse_coo_tensor(indices, [1.0, 2.0], shape)
