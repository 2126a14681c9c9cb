"""The Kullback-Leibler divergence, by a table of rules for pairs of classes."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from proa import Tensor
from proa.distribution.distribution import Distribution, ExponentialFamily

Rule = Callable[[Any, Any], Tensor]

_RULES: dict[tuple[type, type], Rule] = {}


def register_kl(cls_p: type, cls_q: type) -> Callable[[Rule], Rule]:
    """A decorator that makes `rule(p, q)` the divergence for these classes and their subclasses."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        raise TypeError(f"register_kl: both must be kinds of Distribution, got {cls_p}, {cls_q}")

    def register(rule: Rule) -> Rule:
        _RULES[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the rule for the nearest of their classes."""
    ps, qs = type(p).__mro__, type(q).__mro__
    found = {
        (i, j): rule
        for i, a in enumerate(ps)
        for j, b in enumerate(qs)
        if (rule := _RULES.get((a, b)) or _built_in_rule(a, b))
    }
    names = f"{ps[0].__name__} and {qs[0].__name__}"
    if not found:
        raise NotImplementedError(f"kl_divergence: no rule for {names}; add one with register_kl")
    rule = found[min(found)]
    if rule is not found[min(found, key=lambda pair: pair[::-1])]:
        warnings.warn(f"kl_divergence: two rules fit {names}", RuntimeWarning, stacklevel=2)
    return rule(p, q)


def _built_in_rule(a: type, b: type) -> Rule | None:
    return _by_method if a is b and a is not Distribution and "_kl" in vars(a) else None


def _by_method(p: Distribution, q: Distribution) -> Tensor:
    return p.kl_divergence(q)


@register_kl(ExponentialFamily, ExponentialFamily)
def _within_a_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise p._lacks(f"a divergence from {type(q).__name__}; add one with register_kl")
    return p._cross_entropy(q) - p._cross_entropy(p)
