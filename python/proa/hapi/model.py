"""A network with its loops for training, evaluation and prediction."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

import proa
from proa import Tensor, amp, distributed, nn
from proa.distributed.parallel import Wrapper
from proa.framework.settings import capturing
from proa.hapi.callbacks import CallbackList, EarlyStopping
from proa.hapi.model_summary import summary
from proa.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from proa.metric import Metric
from proa.static.input import InputSpec
from proa.utils import flatten


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _loader(data: Any, batch_size: int, workers: int, shuffle: bool = False, **drop: Any) -> Any:
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, num_workers=workers, **drop)
    if isinstance(data, Dataset):
        sampler = DistributedBatchSampler(data, batch_size, shuffle=shuffle, **drop)
        return DataLoader(data, batch_sampler=sampler, num_workers=workers)
    if data is None:
        raise AssertionError("Model: the data must be a Dataset or a loader, got None")
    return data


def _length(loader: Any, most: int | None = None) -> int | None:
    if most is not None and most <= 0:
        raise AssertionError(f"Model: num_iters must be positive, got {most}")
    try:
        return min(len(loader), most or len(loader))
    except (TypeError, ValueError, RuntimeError):  # A stream has none.
        return None


class Model:
    """Trains, evaluates and saves `network`.

    A batch holds the network's inputs and then the labels. `inputs` has an InputSpec for each
    input; without it, there is one for each parameter of `forward`, shaped as in the first batch.

    >>> model = paddle.Model(nn.Linear(2, 1))
    >>> model.prepare(paddle.optimizer.SGD(0.1, model.parameters()), nn.MSELoss())
    >>> data = paddle.io.TensorDataset([paddle.ones([8, 2]), paddle.ones([8, 1])])
    >>> model.fit(data, batch_size=4, epochs=10, verbose=0)
    >>> round(model.evaluate(data, verbose=0)["loss"][0], 4)
    0.0
    """

    def __init__(self, network: nn.Layer, inputs: Any = None, labels: Any = None) -> None:
        if distributed.get_world_size() > 1 and not distributed.is_initialized():
            distributed.init_parallel_env()
        self.network, self.mode, self.stop_training = network, "train", False
        self._parallel = network
        if distributed.get_world_size() > 1 and not isinstance(network, Wrapper):
            self._parallel = proa.DataParallel(network)
        #: While the ranks share out a data set to evaluate: its items that are still to come.
        self._unseen: int | None = None
        parameters = inspect.signature(network.forward).parameters.values()
        self._input_names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if isinstance(inputs, dict):
            inputs = [inputs[name] for name in self._input_names]
        self._inputs, self._labels = _as_list(inputs), _as_list(labels)
        if not all(isinstance(spec, InputSpec) for spec in self._inputs + self._labels):
            raise AssertionError(f"Model: needs InputSpecs, got {inputs!r} and {labels!r}")
        self._is_shape_inferred = False
        Model.prepare(self)

    def prepare(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None
    ) -> None:
        """Sets the optimizer, the metrics, and `loss`, which takes the outputs and the labels.

        `amp_configs` is a level of `amp.auto_cast`, or a dict with "level", its custom lists, and
        the settings of `amp.GradScaler`.
        """
        if loss is not None and not callable(loss):
            raise TypeError(f"Model.prepare: loss must be a Layer or a function, got {loss!r}")
        if not all(isinstance(metric, Metric) for metric in _as_list(metrics)):
            raise AssertionError(f"Model.prepare: metrics must be Metrics, got {metrics!r}")
        self._optimizer, self._loss, self._metrics = optimizer, loss, _as_list(metrics)
        self._prepare_amp({"level": amp_configs} if isinstance(amp_configs, str) else amp_configs)

    def _prepare_amp(self, configs: dict[str, Any] | None) -> None:
        settings = dict(configs or {"level": "O0"})
        self._amp_level = settings.pop("level", "O1")
        if self._amp_level not in ("O0", "O1", "O2"):
            raise ValueError(f"Model.prepare: level must be O0, O1 or O2, got {self._amp_level!r}")
        white, black = (settings.pop(f"custom_{kind}_list", None) for kind in ("white", "black"))
        self._auto_cast = functools.partial(amp.auto_cast, True, white, black, self._amp_level)
        if unknown := settings.keys() - inspect.signature(amp.GradScaler).parameters.keys():
            raise ValueError(f"Model.prepare: amp_configs has the unknown keys {sorted(unknown)}")
        self._scaler = amp.GradScaler(self._amp_level != "O0", **settings)
        if self._amp_level == "O2":
            amp.decorate(self.network, self._optimizer, "O2")

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        """The network's."""
        return self.network.parameters(*args, **kwargs)

    def _forward(self, mode: str, inputs: Any) -> list[Tensor]:
        self.mode = mode
        self.network.train() if mode == "train" else self.network.eval()
        tensors = [proa.to_tensor(x) for x in _as_list(inputs)]
        if not self._inputs:
            named = itertools.zip_longest(tensors, self._input_names[: len(tensors)])
            self._inputs = [InputSpec(x.shape, x.dtype, name) for x, name in named]
            self._is_shape_inferred = True
        # Half weights need the casts in evaluation too.
        casts = self._amp_level == "O2" or (self._amp_level == "O1" and mode == "train")
        with self._auto_cast() if casts else nullcontext():
            return _as_list(self._parallel(*tensors))

    def _joined(self, tensors: list[Tensor]) -> list[Tensor]:
        """The batches of all ranks as one, less the items that were repeated to even them out."""
        if self._unseen is None:
            return tensors
        everyone: list[Any] = []
        distributed.all_gather_object(everyone, [x.numpy() for x in tensors])
        joined = [np.concatenate(parts)[: self._unseen] for parts in zip(*everyone, strict=True)]
        self._unseen -= len(joined[0])
        return [proa.to_tensor(x) for x in joined]

    def _judge(self, mode: str, inputs: Any, labels: Any) -> tuple[list[Tensor], Any]:
        """The losses, and what a batch method returns."""
        both = self._forward(mode, inputs) + [proa.to_tensor(x) for x in _as_list(labels)]
        both = self._joined(both)
        losses = [] if self._loss is None else _as_list(self._loss(*both))
        with proa.no_grad():
            computed = [_as_list(metric.compute(*both)) for metric in self._metrics]
        scores = [m.update(*map(np.array, x)) for m, x in zip(self._metrics, computed, strict=True)]
        arrays = [loss.numpy() for loss in losses]
        return losses, (arrays, scores) if arrays and scores else arrays or scores

    @capturing(None)
    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """One step, or without `update` only its gradients. Returns what `eval_batch` does."""
        if self._optimizer is None or self._loss is None:
            raise AssertionError("Model: training needs an optimizer and a loss; call prepare")
        with nullcontext() if update else getattr(self._parallel, "no_sync", nullcontext)():
            losses, result = self._judge("train", inputs, labels)
        total = sum(losses[1:], losses[0])
        self._scaler.scale(total).backward()
        if update:
            if self._optimizer._parameter_list:
                self._scaler.step(self._optimizer)
                self._scaler.update()
            else:  # It was made in static mode.
                self._scaler.minimize(self._optimizer, total, parameters=self.parameters())
            self.network.clear_gradients()
        return result

    @capturing(None)
    @proa.no_grad()
    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """The list of losses, or that of the metrics' results, or with both the pair of lists."""
        return self._judge("eval", inputs, labels)[1]

    @capturing(None)
    @proa.no_grad()
    def predict_batch(self, inputs: Any) -> list[np.ndarray]:
        """The network's outputs."""
        return [out.numpy() for out in self._joined(self._forward("test", inputs))]

    def _metrics_name(self) -> list[str]:
        names = [name for metric in self._metrics for name in _as_list(metric.name())]
        return ["loss"] * (self._loss is not None) + names

    def _run(
        self, mode: str, loader: Any, notify: CallbackList, most: int | None = None, every: int = 1
    ) -> tuple[dict[str, Any], list[Any]]:
        """Runs up to `most` batches. Returns the last logs, and any predictions."""
        logs: dict[str, Any] = {}
        predictions, last = [], _length(loader, most)
        sampler = getattr(loader, "batch_sampler", None)
        is_shared = isinstance(sampler, DistributedBatchSampler) and sampler.nranks > 1
        self._unseen = len(loader.dataset) if is_shared and mode != "train" else None
        for step, batch in enumerate(itertools.islice(loader, most)):
            data, count = flatten(batch), len(self._inputs or self._input_names) or 1
            notify(f"{mode}_batch_begin", step, logs)
            if mode == "predict":
                predictions.append(self.predict_batch(data[:count]))
            else:
                update = [(step + 1) % every == 0 or step + 1 == last] * (mode == "train")
                result = getattr(self, f"{mode}_batch")(data[:count], data[count:], *update)
                values = [x for metric in self._metrics for x in _as_list(metric.accumulate())]
                if self._loss is not None:
                    values.insert(0, [x.item() for x in (result[0] if self._metrics else result)])
                logs.update(zip(self._metrics_name(), values, strict=True))
            logs.update(step=step, batch_size=data[0].shape[0])
            notify(f"{mode}_batch_end", step, logs)
        self._unseen = None
        for metric in self._metrics:
            metric.reset()
        return logs, predictions

    def _callbacks(self, given: Any, log_freq: int, **params: Any) -> CallbackList:
        if distributed.get_rank() != 0:
            params["verbose"] = 0
        return CallbackList(_as_list(given), self, log_freq, metrics=self._metrics_name(), **params)

    def _evaluate(self, loader: Any, notify: CallbackList, most: int | None) -> dict[str, Any]:
        notify("eval_begin", {"steps": _length(loader, most), "metrics": self._metrics_name()})
        logs = self._run("eval", loader, notify, most)[0]
        notify("eval_end", logs)
        return logs

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Any = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Trains for `epochs`, or for `num_iters` steps, and evaluates every `eval_freq` epochs.

        Data is a Dataset, or any iterable of batches. `batch_size` may be a pair, whose second is
        for evaluation. The weights change after every `accumulate_grad_batches` batches.
        """
        sizes = _as_list(batch_size)
        if len(sizes) not in (1, 2):
            raise AssertionError(f"Model.fit: batch_size must be one size or two, got {batch_size}")
        loader = _loader(train_data, sizes[0], num_workers, shuffle, drop_last=drop_last)
        held_out = None if eval_data is None else _loader(eval_data, sizes[-1], num_workers)
        if (steps := _length(loader, num_iters)) and num_iters:
            epochs = num_iters // len(loader) + 1
        saving = {"save_freq": save_freq, "save_dir": save_dir}
        notify = self._callbacks(
            callbacks, log_freq, epochs=epochs, steps=steps, verbose=verbose, **saving
        )
        if held_out is None and any(isinstance(x, EarlyStopping) for x in notify.callbacks):
            warnings.warn("Model.fit: EarlyStopping needs eval_data", stacklevel=2)
        self.stop_training = False
        logs: dict[str, Any] = {}
        notify("train_begin", None)
        for epoch in range(epochs):
            notify("epoch_begin", epoch, None)
            logs = self._run("train", loader, notify, num_iters, accumulate_grad_batches)[0]
            if num_iters is not None:
                num_iters -= logs.get("step", -1) + 1
            notify("epoch_end", epoch, logs)
            if held_out is not None and epoch % eval_freq == 0:
                logs = self._evaluate(held_out, notify, None)
            if self.stop_training or num_iters == 0:
                break
        notify("train_end", logs)

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Any = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """The metrics over up to `num_iters` batches, and the losses of the last one, by name."""
        notify = self._callbacks(callbacks, log_freq, verbose=verbose)
        logs = self._evaluate(_loader(eval_data, batch_size, num_workers), notify, num_iters)
        return {name: logs[name] for name in self._metrics_name()}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:
        """For each output, a tuple of its batches, or with `stack_outputs` one array."""
        loader = _loader(test_data, batch_size, num_workers)
        notify = self._callbacks(callbacks, 2, verbose=verbose)
        notify("predict_begin", {"steps": _length(loader)})
        logs, batches = self._run("predict", loader, notify)
        notify("predict_end", logs)
        return [np.vstack(x) if stack_outputs else x for x in zip(*batches, strict=True)]

    @capturing(None)
    def save(self, path: str, training: bool = True) -> None:
        """Writes `path.pdparams` and `path.pdopt`, or without `training` what `jit.save` does.

        Only rank 0 writes.
        """
        if distributed.get_rank() != 0:
            return
        if training:
            proa.save(self.network.state_dict(), f"{path}.pdparams")
            if self._optimizer is not None and (state := self._optimizer.state_dict()):
                proa.save(state, f"{path}.pdopt")
            if state := self._scaler.state_dict():
                proa.save(state, f"{path}.pdscaler")
            return
        if not self._inputs:
            raise RuntimeError("Model.save: give the Model its inputs, or run a batch first")
        if self._is_shape_inferred:
            shapes = [list(spec.shape) for spec in self._inputs]
            warnings.warn(
                f"Model.save: with no inputs given, the shapes are a batch's: {shapes}",
                stacklevel=3,
            )
        proa.jit.save(self.network, path, self._inputs)

    @capturing(None)
    def load(self, path: str, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Reads what `save` wrote for training.

        `skip_mismatch` passes over weights that are missing or of another shape, and then over the
        optimizer's state too.
        """
        prefix, suffix = os.path.splitext(path)
        prefix = prefix if suffix in (".pdparams", ".pdopt", ".pdmodel") else path
        saved, loads = proa.load(f"{prefix}.pdparams"), []
        for key, target in self.network.state_dict().items():
            if key in saved and list(saved[key].shape) == target.shape:
                loads.append((target, saved[key]))
                continue
            problem = f"Model.load: {prefix}.pdparams has no {key} of shape {list(target.shape)}"
            if not skip_mismatch:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=3)
            reset_optimizer = True
        for target, value in loads:
            target.set_value(value)
        if self._optimizer and not reset_optimizer and os.path.exists(f"{prefix}.pdopt"):
            self._optimizer.set_state_dict(proa.load(f"{prefix}.pdopt"))
        if os.path.exists(f"{prefix}.pdscaler"):
            self._scaler.load_state_dict(proa.load(f"{prefix}.pdscaler"))

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, Any]:
        """`paddle.summary` of the network, by default for the Model's inputs."""
        return summary(self.network, input_size or self._inputs or None, dtype)
