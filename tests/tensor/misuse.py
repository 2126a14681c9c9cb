"""Has threads do random things to a few shared tensors. Calls may raise, but none may crash, hang
or meet an internal error. test_lifetimes.py runs it: `python misuse.py THREADS SEED STEPS`.
"""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import proa as paddle

#: The kernels of the larger ones run without the interpreter's lock.
SHAPES = [[300, 300], [300, 300], [2, 300, 150], [4, 4]]
ACTIONS = [
    lambda a, b: a * b.reshape(a.shape),
    lambda a, b: a.T,
    lambda a, b: a[1:],
    lambda a, b: a[a > 0],
    lambda a, b: a.flatten(),
    lambda a, b: a.contiguous(),
    lambda a, b: a.clone(),
    lambda a, b: a.as_strided([3, 3], [2, 50]),
    lambda a, b: a.view("int32").view("float32"),
    lambda a, b: a.add_(b.reshape(a.shape)),
    lambda a, b: a.zero_(),
    lambda a, b: a.flatten_(),
    lambda a, b: a.t_(),
    lambda a, b: a.cast_("float16").cast_("float32"),
    lambda a, b: a.__setitem__(0, b[0]),
    lambda a, b: paddle.tanh(a, out=b),
    lambda a, b: a.set_value(b),
    lambda a, b: a.copy_(b),
    lambda a, b: setattr(a, "data", b),
    lambda a, b: setattr(a, "persistable", True),
    lambda a, b: a.numpy(),
    lambda a, b: a.item(5),
    lambda a, b: paddle.from_dlpack(a.detach()),
    lambda a, b: a.backward(),
    lambda a, b: a.backward(retain_graph=True),
    lambda a, b: paddle.grad(a, b, create_graph=True),
    lambda a, b: a.register_hook(lambda gradient: time.sleep(0)),
    lambda a, b: a.retain_grads(),
    lambda a, b: a.requires_grad_(),
    lambda a, b: a.detach_(),
    lambda a, b: a.grad,
    lambda a, b: a.clear_grad(),
    lambda a, b: setattr(a, "grad", b),
]


def fresh(rng):
    x = paddle.ones(rng.choice(SHAPES), requires_grad=rng.random() < 0.5)
    return x.T * 2 if rng.random() < 0.5 else x


def work(tensors, rng, steps):
    for _ in range(steps):
        action = rng.choice(ACTIONS) if rng.random() < 0.95 else lambda a, b: fresh(rng)
        try:
            with paddle.set_grad_enabled(rng.random() < 0.8):
                result = action(rng.choice(tensors), rng.choice(tensors))
        except Exception as error:
            if "internal error" in str(error):
                raise
        else:
            if isinstance(result, paddle.Tensor):
                tensors[rng.randrange(len(tensors))] = result


def main(threads, seed, steps):
    sys.setswitchinterval(1e-5)
    tensors = [fresh(random.Random(index)) for index in range(4)]
    generators = [random.Random(seed * threads + index) for index in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda rng: work(tensors, rng, steps), generators))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
