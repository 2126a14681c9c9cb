"""What `Model` calls as it trains, evaluates and predicts."""

from __future__ import annotations

import math
import numbers
import os
import time
import warnings
from collections.abc import Sequence
from typing import Any

from proa.hapi.progressbar import ProgressBar
from proa.optimizer import lr
from proa.utils import try_import

__all__ = ["Callback", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ProgBarLogger"]
__all__ += ["ReduceLROnPlateau", "VisualDL", "WandbCallback"]

#: The latest "loss" as a list, each metric by its name, "step" and "batch_size".
Logs = Any


class Callback:
    """The base of callbacks. A subclass defines any of these methods:

    - `on_MODE_begin(logs)` and `on_MODE_end(logs)`, where MODE is train, eval or predict;
    - `on_MODE_batch_begin(step, logs)` and `on_MODE_batch_end(step, logs)`;
    - `on_epoch_begin(epoch, logs)` and `on_epoch_end(epoch, logs)`.

    `model` is the Model, and `params` has "epochs", "steps", "verbose" and the names of "metrics".
    """

    model: Any = None

    def __init__(self) -> None:
        self.params: dict[str, Any] = {}

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    on_train_begin: Any = _ignore
    on_eval_begin = on_predict_begin = on_epoch_begin = on_train_begin
    on_train_end = on_eval_end = on_predict_end = on_epoch_end = on_train_begin
    on_train_batch_begin = on_eval_batch_begin = on_predict_batch_begin = on_train_begin
    on_train_batch_end = on_eval_batch_end = on_predict_batch_end = on_train_begin


def _scalar(logs: Logs, name: str) -> Any:
    """The first number that is logged under `name`, or None."""
    value = (logs or {}).get(name)
    value = value[0] if isinstance(value, list | tuple) else value
    return value if isinstance(value, numbers.Number) else None


class ProgBarLogger(Callback):
    """Prints every `log_freq` steps: a bar if `verbose` is 1, a line if 2, and timings too if 3."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        self.log_freq, self.verbose = log_freq, verbose

    def _say(self, text: str) -> None:
        if self.verbose:
            print(text)

    def _begin(self, title: str, plan: dict[str, Any]) -> None:
        self._say(title)
        self.steps, self._metrics = plan.get("steps"), plan.get("metrics", [])
        self._bar = ProgressBar(self.steps, verbose=self.verbose)
        self._step = self._samples = 0
        #: The seconds of reading and of computing, and the samples, of each step not yet shown.
        self._costs: list[tuple[float, float, int]] = []
        self._ended = time.perf_counter()

    def _show(self, logs: Logs) -> None:
        values = [(name, logs[name]) for name in self._metrics if name in logs]
        if self.verbose == 3 and self._costs:
            reading, computing, samples = map(sum, zip(*self._costs, strict=True))
            values += [
                ("avg_reader_cost", f"{reading / len(self._costs):.5f} sec"),
                ("avg_batch_cost", f"{computing / len(self._costs):.5f} sec"),
                ("ips", f"{samples / (reading + computing):.5f} samples/sec"),
            ]
        self._costs.clear()
        self._bar.update(self._step, values)

    def _batch_begin(self, step: int, logs: Logs = None) -> None:
        self._began = time.perf_counter()

    def _batch_end(self, step: int, logs: Logs = None) -> None:
        samples = (logs or {}).get("batch_size", 1)
        self._step += 1
        self._samples += samples
        self._costs.append((self._began - self._ended, time.perf_counter() - self._began, samples))
        if self._step % self.log_freq == 0 and self._step < (self.steps or math.inf):
            self._show(logs or {})
        self._ended = time.perf_counter()

    on_train_batch_begin = on_eval_batch_begin = on_predict_batch_begin = _batch_begin
    on_train_batch_end = on_eval_batch_end = on_predict_batch_end = _batch_end

    def on_train_begin(self, logs: Logs = None) -> None:
        self._say(
            "The loss value printed in the log is the current step, "
            "and the metric is the average value of previous steps."
        )

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.steps is not None:
            self._show(logs or {})

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._begin("Eval begin...", logs or {})

    def on_eval_end(self, logs: Logs = None) -> None:
        if self.steps is not None:
            self._show(logs or {})
            self._say(f"Eval samples: {self._samples}")

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin("Predict begin...", logs or {})

    def on_predict_end(self, logs: Logs = None) -> None:
        if self._step % self.log_freq or self.verbose == 1:
            self._show(logs or {})
        self._say(f"Predict samples: {self._samples}")


class ModelCheckpoint(Callback):
    """Saves to `save_dir`, if there is one: every `save_freq` epochs, and as "final"."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: object) -> None:
        if self.model and self.save_dir:
            path = f"{self.save_dir}/{name}"
            print(f"save checkpoint at {os.path.abspath(path)}")
            self.model.save(path)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(epoch)

    def on_train_end(self, logs: Logs = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's schedule after each batch or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("LRScheduler: by_step and by_epoch cannot both be True")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step_if(self, is_due: bool) -> None:
        rate = getattr(self.model._optimizer, "_learning_rate", None)
        if is_due and isinstance(rate, lr.LRScheduler):
            rate.step()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._step_if(self.by_epoch)

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._step_if(self.by_step)


class _Monitor(Callback):
    def __init__(
        self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float
    ) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            warnings.warn(f"{type(self).__name__}: takes the mode {mode!r} as 'auto'", stacklevel=3)
        self.monitor, self.mode, self.min_delta = monitor, mode, min_delta
        self.patience, self.verbose = patience, verbose
        self._sign = 1 if mode == "max" or (mode != "min" and "acc" in monitor) else -1
        self._worst = -self._sign * math.inf

    def _read(self, logs: Logs) -> Any:
        if self.monitor not in (logs or {}):
            warnings.warn(f"{type(self).__name__}: no metric is named {self.monitor}", stacklevel=2)
        return _scalar(logs, self.monitor)

    def _beats(self, value: float, best: float) -> bool:
        return self._sign * value - self.min_delta > self._sign * best


class EarlyStopping(_Monitor):
    """Stops when `patience` evaluations in a row have not bettered `monitor` by `min_delta`.

    The mode 'auto' seeks the most of a name with "acc" in it, and else the least. The best model is
    saved as "best_model" in the `save_dir` of `fit`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, abs(min_delta))
        self.baseline, self.save_best_model = baseline, save_best_model
        self.save_dir: str | None = None
        self.stopped_epoch = 0
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait_epoch = 0
        self.best_value = self._worst if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs = None) -> None:
        if (value := self._read(logs)) is None:
            return
        path = self.save_best_model and self.save_dir and f"{self.save_dir}/best_model"
        self.wait_epoch += 1
        self.stopped_epoch += 1
        if self._beats(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if path:
                self.model.save(path)
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Epoch {self.stopped_epoch}: Early stopping.")
                if path:
                    print(f"Best checkpoint has been saved at {os.path.abspath(path)}")


class ReduceLROnPlateau(_Monitor):
    """Multiplies a fixed rate by `factor` when `monitor` stalls, as `EarlyStopping` judges it.

    The rate stays at `min_lr` or above, and `cooldown` evaluations after a change do not count.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be less than 1, got {factor}")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        self.epoch = 0
        ReduceLROnPlateau.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.wait, self.cooldown_counter = self._worst, 0, 0

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs = None) -> None:
        rate = getattr(self.model._optimizer, "_learning_rate", None)
        if not isinstance(rate, float):
            warnings.warn(f"ReduceLROnPlateau: needs a fixed rate, got {rate!r}", stacklevel=2)
            return
        if (value := self._read(logs)) is None:
            return
        self.epoch += 1
        if self.in_cooldown():
            self.cooldown_counter -= 1
        if self._beats(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                self.model._optimizer.set_lr(rate := max(rate * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    print(
                        f"\nEpoch {self.epoch}: ReduceLROnPlateau reducing learning rate to {rate}."
                    )


class _Recorder(Callback):
    """Writes the metrics of each training step and each evaluation, and closes at the end."""

    _write: Any
    _close: Any
    epoch = train_step = 0
    _is_fitting = False

    def _record(self, mode: str, step: int, logs: Logs) -> None:
        found = {f"{mode}/{name}": _scalar(logs, name) for name in self.params["metrics"]}
        self._write(mode, step, {tag: value for tag, value in found.items() if value is not None})

    def on_train_begin(self, logs: Logs = None) -> None:
        self._is_fitting, self.train_step = True, 0

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self.train_step += 1
        self._record("train", self.train_step, logs)

    def on_eval_end(self, logs: Logs = None) -> None:
        self._record("eval", self.epoch, logs)
        if not self._is_fitting:
            self._close()

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_fitting = False
        self._close()


class VisualDL(_Recorder):
    """Writes the metrics to `log_dir`, with the package visualdl."""

    def __init__(self, log_dir: str) -> None:
        super().__init__()
        self.log_dir = log_dir
        self.writer: Any = None

    def _write(self, mode: str, step: int, values: dict[str, float]) -> None:
        self.writer = self.writer or try_import("visualdl").LogWriter(self.log_dir)
        for tag, value in values.items():
            self.writer.add_scalar(tag=tag, step=step, value=value)

    def _close(self) -> None:
        if self.writer:
            self.writer.close()
        self.writer = None


class WandbCallback(_Recorder):
    """Logs the metrics to wandb's current run, or to one that it starts with these arguments."""

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        dir: str | None = None,
        mode: str | None = None,
        job_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.wandb = try_import("wandb")
        self.wandb_args = {"project": project, "entity": entity, "name": name, "dir": dir}
        self.wandb_args |= {"mode": mode, "job_type": job_type, **kwargs}
        for tags, axis in ("train/*", "train/step"), ("eval/*", "epoch"):
            self.run.define_metric(axis)
            self.run.define_metric(tags, step_metric=axis)

    @property
    def run(self) -> Any:
        return self.wandb.run or self.wandb.init(**self.wandb_args)

    def _write(self, mode: str, step: int, values: dict[str, float]) -> None:
        self.run.log({"train/step" if mode == "train" else "epoch": step, **values})

    def _close(self) -> None:
        self.run.finish()


class CallbackList:
    """The user's callbacks, and a default of each standard kind that they lack."""

    def __init__(
        self,
        given: Sequence[Callback],
        model: Any,
        log_freq: int,
        save_freq: int = 1,
        save_dir: str | None = None,
        **params: Any,
    ) -> None:
        def unless_given(default: Callback) -> list[Callback]:
            return [] if any(isinstance(each, type(default)) for each in given) else [default]

        self.callbacks = [
            *unless_given(ProgBarLogger(log_freq, params["verbose"])),
            *given,
            *unless_given(ModelCheckpoint(save_freq, save_dir)),
            *unless_given(LRScheduler()),
        ]
        for callback in self.callbacks:
            callback.set_model(model)
            callback.set_params({"batch_size": None, "epochs": None, "steps": None} | params)
            if isinstance(callback, EarlyStopping):
                callback.save_dir = save_dir

    def __call__(self, event: str, *args: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, f"on_{event}")(*args)
