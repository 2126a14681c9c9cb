"""How a layer should make one of its parameters."""

from __future__ import annotations

from typing import Any, TypeAlias

from proa.nn.initializer import Initializer


class ParamAttr:
    """A parameter's name, its initializer, and how optimizers treat it.

    >>> fixed = paddle.ParamAttr(initializer=nn.initializer.Constant(2.0), trainable=False)
    >>> weight = nn.Linear(1, 2, weight_attr=fixed).weight
    >>> weight.tolist(), weight.stop_gradient
    ([[2.0, 2.0]], True)
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"ParamAttr: name must be a string, got {name!r}")
        if name == "":
            raise ValueError("ParamAttr: name must not be empty")
        if not isinstance(initializer, Initializer | None):
            raise TypeError(f"ParamAttr: initializer must be an Initializer, got {initializer!r}")
        self.name = name
        self.initializer = initializer
        self.learning_rate = learning_rate
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average
        self.need_clip = need_clip

    @staticmethod
    def _to_attr(arg: Any) -> Any:
        """The ParamAttr that `arg` is short for. False, for no parameter, stays False."""
        from proa.regularizer import WeightDecayRegularizer

        if arg is None or arg is True:
            return ParamAttr()
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if isinstance(arg, list | tuple):
            return [ParamAttr._to_attr(each) for each in arg]
        if isinstance(arg, str):
            return ParamAttr(name=arg)
        if isinstance(arg, Initializer):
            return ParamAttr(initializer=arg)
        if isinstance(arg, WeightDecayRegularizer):
            return ParamAttr(regularizer=arg)
        raise TypeError(
            f"expected a ParamAttr, a name, an initializer, a regularizer or a bool, got {arg!r}"
        )


AttrLike: TypeAlias = ParamAttr | Initializer | str | bool | None
