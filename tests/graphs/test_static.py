"""Static programs and the executor."""

import numpy as np
import pytest

import proa as paddle
from proa import nn, static

DATA = np.random.default_rng(0).standard_normal((8, 3)).astype("float32")


@pytest.fixture(autouse=True)
def new_program():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        yield
    paddle.disable_static()


def run(*fetches, program=None, **feed):
    return static.Executor().run(program, feed, list(fetches))


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_shapes_keep_what_is_known():
    x = static.data("x", [None, None])
    image = static.data("image", [None, 3, 9, None])
    assert (x @ paddle.ones([784, 10])).shape == [-1, 10]
    assert (x + paddle.ones([7])).shape == [-1, 7]
    assert x.reshape([2, 3]).shape == [2, 3] and x.reshape([-1, 77]).shape == [-1, 77]
    assert x[500, :4].shape == [-1] and paddle.nonzero(x).shape == [-1, 2]
    assert nn.Conv2D(3, 4, 3)(image).shape == [-1, 4, 7, -1]
    assert x.sum(axis=static.data("axis", [], "int64")).shape == [-1]
    with pytest.raises(ValueError, match="matmul"):
        image[..., 0] @ paddle.ones([8, 2])
    with pytest.raises(ValueError, match="number of results"):
        x.unbind()


def test_a_variable_has_no_value():
    x = static.data("x", [None, 3])
    for read in (bool, float, len, np.asarray, static.Variable.numpy):
        with pytest.raises(TypeError, match="only when its program runs"):
            read(x)
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="another program"):
        x + 1
    paddle.disable_static()
    with pytest.raises(RuntimeError, match="variable of a program"):
        x + 1


def test_feeds_are_checked_and_only_needed_ones_are_due():
    x, y = static.data("x", [None, 3]), static.data("y", [], "int64")
    double, total = x * 2, x + y
    close(run(double.name, x=DATA)[0], DATA * 2)
    close(run(total, x=DATA, y=4)[0], DATA + 4)
    for feed, message in [(DATA, r"lacks \['y'\]"), (DATA.T, "is fed"), (DATA > 0, "is fed")]:
        with pytest.raises(ValueError, match=message):
            run(total, x=feed)


OPTIMIZERS = [
    kind
    for kind in vars(paddle.optimizer).values()
    if isinstance(kind, type) and getattr(kind, "_op", None)
]


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_minimize_follows_eager(kind):
    def prepare(eager):
        paddle.seed(3)
        net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Dropout(0.2), nn.Linear(4, 1))
        rate = paddle.optimizer.lr.StepDecay(0.1, 1, 0.5)
        options = {"grad_clip": nn.ClipGradByGlobalNorm(0.5)}
        given = rate() if kind is paddle.optimizer.Rprop else rate  # It takes no schedule.
        return net, rate, kind(given, parameters=net.parameters() if eager else None, **options)

    net, rate, optimizer = prepare(False)
    loss = net(static.data("x", [None, 3])).square().mean()
    optimizer.minimize(loss)
    test = static.default_main_program().clone(for_test=True)
    run(program=static.default_startup_program())
    losses = [(run(loss, x=DATA[:rows])[0], rate.step())[0] for rows in (8, 5, 8)]
    losses += [run(loss, program=test, x=DATA)[0] for _ in range(2)]

    paddle.disable_static()
    net, rate, optimizer = prepare(True)
    for got, rows in zip(losses, (8, 5, 8), strict=False):
        loss = net(paddle.to_tensor(DATA[:rows])).square().mean()
        close(got, loss.numpy())
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        rate.step()
    close(losses[3:], [net.eval()(paddle.to_tensor(DATA)).square().mean().numpy()] * 2)


def test_gradients_of_two_orders_and_through_control_flow():
    x, fixed = static.data("x", [None, 3]), static.data("fixed", [])
    x.stop_gradient = False
    y = static.nn.cond(fixed > 0, lambda: x**3, lambda: x * fixed)
    first, none = static.gradients(y, [x, fixed])
    (second,) = static.gradients(first, x)
    assert none is None
    close(run(first, second, x=DATA, fixed=1), [3 * DATA**2, 6 * DATA])
    close(run(first, second, x=DATA, fixed=-2), [0 * DATA - 2, 0 * DATA])


def test_append_backward_names_the_gradients_of_what_is_reached():
    x = static.data("x", [None, 3])
    static.nn.fc(x, 2)
    pairs = static.append_backward(static.nn.fc(x, 1).sum())
    assert [gradient.name for _, gradient in pairs] == ["fc_1.w_0@GRAD", "fc_1.b_0@GRAD"]
    close(run("fc_1.w_0@GRAD", x=DATA)[0], DATA.sum(0)[:, None])


def test_state_lasts_until_the_startup_program_runs_again():
    count = static.create_global_var([1], 5.0, "float32", persistable=True, name="count")
    paddle.increment(count)
    literal = paddle.to_tensor([1.0]).add_(count)
    for _ in range(2):
        run(program=static.default_startup_program())
        assert [run(literal)[0] for _ in range(2)] == [7, 8]
    static.global_scope().find_var("count").get_tensor().set(np.zeros(1, "float32"))
    assert run("count") == [1]


def test_loops_arrays_and_switches():
    n = static.data("n", [], "int64")
    squares = paddle.tensor.create_array("int64")

    def body(i, total):
        paddle.tensor.array_write(i * i, i, squares)
        return i + 1, total + i

    _, total = static.nn.while_loop(lambda i, _: i < n, body, [n * 0, n * 0])
    chosen = static.nn.switch_case(n, {2: lambda: n + 10, 4: lambda: n + 20}, lambda: -n)
    for count, want in [(2, 12), (4, 24), (3, -3)]:
        got = run(
            total, paddle.stack(squares), paddle.tensor.array_length(squares), chosen, n=count
        )
        assert [each.tolist() for each in got] == [
            sum(range(count)), [i * i for i in range(count)], [count], want,
        ]  # fmt: skip


def test_python_functions_and_printing(capsys):
    x, out = (
        static.data("x", [None, 3]),
        static.default_main_program().variable(paddle.float32, [-1, 3]),
    )
    x.stop_gradient = False
    static.py_func(np.tanh, x, out, lambda y, dy: dy * (1 - y * y), skip_vars_in_backward_input=x)
    shown = static.Print(out, first_n=1, message="seen", print_phase="forward")
    (gradient,) = static.gradients(shown, x)
    for _ in range(2):
        close(run(shown, gradient, x=DATA), [np.tanh(DATA), 1 - np.tanh(DATA) ** 2])
    assert capsys.readouterr().out.count("seen") == 1


def test_layers_as_functions():
    image, ids = static.data("image", [None, 3, 4, 4]), static.data("ids", [None], "int64")
    y = static.nn.batch_norm(static.nn.conv2d(image, 2, 3, padding=1), act="relu")
    y = static.nn.layer_norm(static.nn.prelu(y, "element"))
    y = static.nn.fc([y, static.nn.embedding(ids, [5, 2])], 4, activation="softmax")
    (got,) = run(y, image=np.resize(DATA, (2, 3, 4, 4)), ids=np.array([0, 4]))
    close(got.sum(1), [1, 1])
    program = static.default_main_program()
    assert len(program.all_parameters()) == 13 and "conv2d at test_static.py" in str(program)


@pytest.mark.parametrize("workers", [0, 1])
def test_what_prepares_a_run_stays_eager(workers):
    linear = nn.utils.weight_norm(nn.Linear(3, 3)).to(dtype="float64")
    norm = nn.SpectralNorm([3, 3], dtype="float64")
    nn.Embedding(4, 2, padding_idx=0)
    assert not str(static.default_main_program())
    y = linear(static.data("x", [None, 3], "float64")) @ norm(linear.weight)

    class Rows(paddle.io.Dataset):
        __len__ = DATA.__len__

        def __getitem__(self, index):
            return paddle.to_tensor(DATA[index], "float64")

    loader = paddle.io.DataLoader(Rows(), batch_size=5, num_workers=workers)
    assert [run(y, x=batch)[0].shape for batch in loader] == [(5, 3), (3, 3)]


def training_program():
    images = static.data("x", [None, 3]).reshape([-1, 3, 1, 1]).tile([1, 1, 4, 4])
    loss = (nn.Conv2D(3, 4, 3)(images) - 1).square().mean()
    paddle.optimizer.Adam(0.1).minimize(loss)
    return loss


@pytest.mark.parametrize("has_own_startup", [False, True])
def test_programs_share_the_parameters_of_one_name(has_own_startup):
    with paddle.utils.unique_name.guard():
        loss = training_program()
    other, startup = static.Program(), static.Program() if has_own_startup else None
    with static.program_guard(other, startup), paddle.utils.unique_name.guard():
        other_loss = training_program()
    run(program=static.default_startup_program())
    losses = []
    for _ in range(3):
        losses += run(other_loss, program=other.clone(for_test=True), x=DATA)
        close(run(loss, x=DATA), losses[-1:])
    assert losses[2] < losses[0]


def test_the_startup_program_restarts_the_optimizer():
    loss, histories = training_program(), []
    first = {k: x.numpy() for k, x in static.default_main_program().state_dict("param").items()}
    for _ in range(2):
        run(program=static.default_startup_program())
        static.set_program_state(static.default_main_program(), first)
        histories.append([run(loss, x=DATA) for _ in range(3)])
    close(*histories)


@pytest.mark.parametrize("filename", [None, "all"])
def test_variables_are_saved_as_records(filename, tmp_path):
    loss = training_program()
    run(loss, x=DATA)
    static.save_vars(None, tmp_path, filename=filename)
    losses = [run(loss, x=DATA) for _ in range(2)]
    static.load_vars(None, tmp_path, filename=filename)
    close([run(loss, x=DATA) for _ in range(2)], losses)


def test_records_that_do_not_fit_change_nothing(tmp_path):
    a, b, c = (static.create_global_var([n], n, "float32", True, name=f"v{n}") for n in (1, 2, 3))
    static.save_vars(None, tmp_path, predicate=lambda x: x is not c, filename="all")
    a.get_tensor().set(np.float32([7]))
    for wanted, message in [([a], "holds more"), ([a, c], "v3 is not"), ([a, b, c], "cut short")]:
        with pytest.raises(ValueError, match=f"cannot read .*all: .*{message}"):
            static.load_vars(None, tmp_path, vars=wanted, filename="all")
    assert a.tolist() == [7]


def test_a_loader_makes_feeds():
    x, y = static.data("x", [None, 3]), static.data("y", [None], "int64")
    samples = [(row, n) for n, row in enumerate(DATA)]
    loader = paddle.io.DataLoader(samples, [x, y], return_list=False, batch_size=4)
    total = x.sum() + y.sum()
    sums = [static.Executor().run(feed=feed, fetch_list=[total])[0] for feed in loader]
    close(sums, [DATA[:4].sum() + 6, DATA[4:].sum() + 22])
    with pytest.raises(ValueError, match="2 fields"):
        next(iter(paddle.io.DataLoader(samples, [x], return_list=False)))


def test_auc_is_the_chance_that_a_positive_outscores_a_negative():
    scores, labels, tag = (
        static.data("s", [None, 1]),
        static.data("y", [None, 1], "int64"),
        static.data("w", [1, 1]),
    )
    results = static.auc(scores, labels, num_thresholds=4, ins_tag_weight=tag)
    feed = {"s": [[0.1], [0.5], [0.6], [1.0], [0.3]], "y": [[0], [0], [1], [1], [1]]}
    area, positives, negatives = run(*results, **feed, w=[[1]])
    close(area, 4.5 / 6)
    assert (positives.tolist(), negatives.tolist()) == ([[0, 1, 1, 0, 1]], [[1, 0, 1, 0, 0]])
    assert not any(x.any() for x in run(*results, **feed, w=[[0]]))
    with pytest.raises((IndexError, ValueError)):
        run(*results, s=[[2.0]], y=[[1]], w=[[1]])


def test_libraries_check_their_arguments_only_in_programs():
    from proa.common_ops_import import check_type, check_variable_and_dtype

    x = static.data("x", [3])
    check_type(static.create_parameter([1], "float32"), "w", static.Variable, "op")
    check_variable_and_dtype(x, "x", ["float32"], "op")
    for bad in (x, 3):
        with pytest.raises(TypeError, match="op: x must be"):
            check_variable_and_dtype(bad, "x", ["int64"], "op")
    paddle.disable_static()
    check_type(3, "x", str, "op")


def test_a_block_lists_its_ops():
    y = nn.functional.relu(static.data("x", [None, 3]) * 2)
    static.nn.cond(y.sum() > 0, lambda: y, lambda: -y)
    ops = static.default_main_program().global_block().ops
    assert [op.type for op in ops[1:3]] + [ops[-1].name()] == ["relu", "sum", "pd_op.if"]
    assert ops[1].input_arg_names == ops[0].output_arg_names
    assert (ops[1].num_operands(), ops[1].num_results()) == (1, 1)
    assert str(ops[1]) in str(static.default_main_program())


def test_a_block_makes_variables_and_parameters():
    block = static.default_main_program().global_block()
    x = static.Variable(block, name="x", shape=[-1, 3], dtype="float32", is_data=True)
    total = block.create_var(name="total", shape=[3], dtype="float32", persistable=True)
    twice = block.create_var(shape=[-1, 3], dtype="float32")
    weight = paddle.framework.Parameter(block, [3], "float32", name="w")
    paddle.assign(x * 2 + weight, twice)
    paddle.assign(total + twice.sum(0), total)
    run(x=DATA)
    close(run(total, x=DATA)[0], DATA.sum(0) * 4)
    assert isinstance(weight, paddle.framework.Parameter)
    assert not isinstance(x, paddle.framework.Parameter)
    assert block.var("w") is weight
