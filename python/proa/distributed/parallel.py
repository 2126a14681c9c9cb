"""Data parallelism, in a job of one process."""

from __future__ import annotations

import contextlib
from typing import Any

from proa.distributed import get_world_size
from proa.nn import Layer


class DataParallel(Layer):
    """Wraps `layers`, whose checkpoints keep their keys. A job of several processes is refused."""

    def __init__(
        self,
        layers: Layer,
        strategy: object = None,
        comm_buffer_size: int = 25,
        last_comm_buffer_size: int = 1,
        find_unused_parameters: bool = False,
        group: object = None,
    ) -> None:
        super().__init__()
        if (count := get_world_size(group)) > 1:
            raise NotImplementedError(
                f"DataParallel: proa cannot exchange gradients between {count} processes"
            )
        self._layers = layers
        self.find_unused_parameters = find_unused_parameters

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        return self._layers(*inputs, **keywords)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Keeps gradients in this process, where they stay in any case."""
        return contextlib.nullcontext()

    def state_dict(self, *args: Any, **keywords: Any) -> Any:
        return self._layers.state_dict(*args, **keywords)

    def set_state_dict(self, *args: Any, **keywords: Any) -> Any:
        return self._layers.set_state_dict(*args, **keywords)

    set_dict = load_dict = set_state_dict
