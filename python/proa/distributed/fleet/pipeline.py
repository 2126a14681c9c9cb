"""Models that are written as a pipeline, run as one stage."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import proa
from proa import Tensor
from proa.distributed.parallel import Wrapper
from proa.framework.settings import casting
from proa.nn import Layer, LayerDict


class LayerDesc:
    """A layer's class and arguments."""

    def __init__(self, layer_func_or_spec: type[Layer], *inputs: Any, **kwargs: Any) -> None:
        if not (isinstance(layer_func_or_spec, type) and issubclass(layer_func_or_spec, Layer)):
            raise TypeError(f"LayerDesc: needs a subclass of Layer, got {layer_func_or_spec!r}")
        self.layer_func, self.inputs, self.kwargs = layer_func_or_spec, inputs, kwargs

    def build_layer(self, **extra_kwargs: Any) -> Layer:
        return self.layer_func(*self.inputs, **self.kwargs | extra_kwargs)


class SharedLayerDesc(LayerDesc):
    """All with one `key` are one layer, which `forward_func(layer, x)` may call in its own way."""

    def __init__(
        self,
        key: str,
        layer_func: type[Layer],
        forward_func: Callable[..., Any] | None = None,
        shared_weight_attr: str | list[str] = "weight",
        *inputs: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(layer_func, *inputs, **kwargs)
        self.layer_name, self.forward_func = key, forward_func
        self.shared_weight_attr = shared_weight_attr


def _run(steps: Iterable[Callable[[Any], Any]], *inputs: Any) -> Any:
    return functools.reduce(lambda x, step: step(x), steps, inputs if inputs[1:] else inputs[0])


class PipelineLayer(Layer):
    """Runs layers, their descriptions and functions in turn. It refuses more than one stage."""

    def __init__(
        self,
        layers: Iterable[Any],
        num_stages: int | None = None,
        topology: Any = None,
        loss_fn: Any = None,
        seg_method: Any = "uniform",
        recompute_interval: int = 0,
        recompute_ctx: dict[str, Any] | None = None,
        num_virtual_pipeline_stages: int | None = None,
        use_cudagraph: bool = False,
        use_dualpipev: bool = False,
    ) -> None:
        super().__init__()
        stages = max(num_stages or 1, topology.get_dim("pipe") if topology else 1)
        if (stages := stages * (num_virtual_pipeline_stages or 1) * (1 + use_dualpipev)) > 1:
            raise NotImplementedError(f"PipelineLayer: only one stage is supported, got {stages}")
        self._topo, self._num_stages, self._stage_id = topology, 1, 0
        self._loss_fn = loss_fn if isinstance(loss_fn, list) else [loss_fn]
        self._recompute_interval = recompute_interval
        self._layers_desc = list(layers)
        self.shared_layers = LayerDict()
        self.run_function = [self._built(*each) for each in enumerate(self._layers_desc)]

    def _built(self, index: int, step: Any) -> Any:
        if isinstance(step, SharedLayerDesc):
            if step.layer_name not in self.shared_layers:
                self.shared_layers[step.layer_name] = step.build_layer()
            layer = self.shared_layers[step.layer_name]
            return functools.partial(step.forward_func, layer) if step.forward_func else layer
        step = step.build_layer() if isinstance(step, LayerDesc) else step
        return self.add_sublayer(str(index), step) if isinstance(step, Layer) else step

    def forward(self, input: Any) -> Any:
        if not (count := self._recompute_interval):
            return _run(self.run_function, input)
        for start in range(0, len(self.run_function), count):
            run = functools.partial(_run, self.run_function[start : start + count])
            inputs = input if isinstance(input, tuple) else (input,)
            if any(isinstance(x, Tensor) and not x.stop_gradient for x in inputs):
                run = functools.partial(proa.distributed.fleet.utils.recompute, run)
            input = run(*inputs)
        return input


class NoPipelineParallel(Wrapper):
    """Trains a `PipelineLayer` on batches that it cuts as `strategy.pipeline_configs` says."""

    def __init__(self, layers: Layer, strategy: Any, hcg: object = None) -> None:
        super().__init__(layers)
        self.accumulate_steps = strategy.pipeline_configs["accumulate_steps"]
        self.micro_batch_size = strategy.pipeline_configs["micro_batch_size"]

    def _micro_batches(self, data: Any) -> Iterator[Any]:
        def cut(item: Any, index: int) -> Any:
            if not isinstance(item, Tensor):
                return item and tuple(cut(each, index) for each in item)
            if len(item) != self.accumulate_steps * self.micro_batch_size:
                raise AssertionError(
                    f"a batch must have accumulate_steps x micro_batch_size items, got {len(item)}"
                )
            return item[index * self.micro_batch_size : (index + 1) * self.micro_batch_size]

        for index in range(self.accumulate_steps):
            yield cut(data, index) if isinstance(data, list | tuple) else next(data)

    def _loss(self, inputs: Any, label: Any, loss_fn_idx: int) -> Tensor:
        model = getattr(self._layers, "_layers", self._layers)
        return model._loss_fn[loss_fn_idx](self(inputs), label) / self.accumulate_steps

    def train_batch(
        self,
        data: Any,
        optimizer: Any,
        lr_scheduler: Any = None,
        scaler: Any = None,
        loss_fn_idx: int = 0,
    ) -> Any:
        """One step on `(inputs, labels)`. It returns the mean of the micro-batches' losses."""
        self.train()
        losses = []
        for inputs, label in self._micro_batches(data):
            losses.append((loss := self._loss(inputs, label, loss_fn_idx)).detach())
            (scaler.scale(loss) if scaler else loss).backward()
        with casting(None):
            if scaler:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
        optimizer.clear_grad()
        if lr_scheduler:
            lr_scheduler.step()
        return sum(losses)

    @proa.no_grad()
    def eval_batch(self, data: Any, compute_loss: bool = False, loss_fn_idx: int = 0) -> Any:
        """The mean loss, or else each micro-batch's output."""
        self.eval()
        if compute_loss:
            return sum(self._loss(x, label, loss_fn_idx) for x, label in self._micro_batches(data))
        return [self(inputs) for inputs, _ in self._micro_batches(data)]


def get_timers() -> NoReturn:
    """Only a pipeline has timers. Trainers ask at each log, and expect this error."""
    raise AssertionError("get_timers: no timers have been set")
