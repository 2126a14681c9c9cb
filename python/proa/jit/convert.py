"""Rewrites a function so that its control flow calls jit/runtime.py, which can capture it.

The bodies of `if`, `while` and `for` become nested functions, which share the function's names
through `nonlocal`. `break`, `continue` and `return` become flags that guard what follows them.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import inspect
import itertools
import linecache
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from proa.jit.api import code_log

_RUNTIME = "_proa_jit"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.While, ast.For)
_MUTATORS = ("append", "extend", "insert", "pop", "update")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_ignored = {"proa", "numpy", "scipy", "PIL", *sys.stdlib_module_names}


def ignore_module(modules: Iterable[types.ModuleType]) -> None:
    """Leaves the functions of these modules as they are."""
    _ignored.update(module.__name__ for module in modules)


def not_to_static(func: Any = None) -> Any:
    """Leaves the control flow of a function as it is. Its ops are still captured."""
    if func is None:
        return not_to_static
    getattr(func, "__func__", func)._is_left_alone = True
    return func


def _own_nodes(nodes: Iterable[ast.AST], skipped: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """These and all below them, but not below a nested scope or a `skipped` node."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, *skipped)):
            pending += ast.iter_child_nodes(node)


def _bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in _own_nodes(nodes, _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


def _changed_places(nodes: Iterable[ast.AST]) -> set[str]:
    """The names, and their attributes, whose values the statements may change from within."""
    places = set()
    for node in _own_nodes(nodes):
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
            node, is_stored = node.value, True
        while is_stored and isinstance(node, ast.Subscript):
            node = node.value
        if is_stored and isinstance(
            node.value if isinstance(node, ast.Attribute) else node, ast.Name
        ):
            places.add(ast.unparse(node))
    return places


def _has(kinds: Any, *nodes: ast.AST) -> bool:
    return any(isinstance(node, kinds) for node in _own_nodes(nodes))


def _code(template: str, at: ast.AST, **parts: Any) -> list[Any]:
    """The statements of `template` at the line of `at`, with `parts` in place of those names."""

    class Filler(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            name = node.value if isinstance(node, ast.Expr) else node
            if isinstance(name, ast.Name) and name.id in parts:
                return parts[name.id]
            if hasattr(node, "lineno"):
                node.lineno = node.end_lineno = at.lineno  # type: ignore[attr-defined]
                node.col_offset = node.end_col_offset = 0
            return self.generic_visit(node)

    return Filler().visit(ast.parse(template)).body


def _expression(template: str, at: ast.AST, **parts: Any) -> Any:
    return _code(template, at, **parts)[0].value


def _jumps(statement: ast.AST) -> bool:
    """Whether it may skip the statements that follow it."""
    tops = statement.orelse if isinstance(statement, _LOOPS) else [statement]
    leaves = any(isinstance(n, ast.Break | ast.Continue) for n in _own_nodes(tops, _LOOPS))
    return leaves or _has(ast.Return, statement)


def _without_jumps(
    statements: list[Any], loops: tuple[int, ...], numbers: Iterator[int]
) -> list[Any]:
    """`loops` has the number of each loop around the statements, the innermost last."""
    skips = f"_skips_{loops[-1]}" if loops else "_returns"

    def unless(flag: str, rest: list[Any]) -> list[Any]:
        # Setting the flag again tells a captured branch that it is surely set there.
        template = f"if {flag}:\n {flag} = True\nelse:\n REST"
        return rest and _code(template, rest[0], REST=_without_jumps(rest, loops, numbers))

    done: list[Any] = []
    for place, node in enumerate(statements):
        jumps = _jumps(node)
        if isinstance(node, ast.Return):
            flags = "".join(f"_skips_{n} = _stops_{n} = " for n in loops)
            value = node.value or _expression("None", node)
            return done + _code(f"_result = VALUE\n{flags}_returns = True", node, VALUE=value)
        if isinstance(node, ast.Break | ast.Continue):
            stops = f"_stops_{loops[-1]} = " if isinstance(node, ast.Break) else ""
            return done + _code(f"{stops}{skips} = True", node)
        if isinstance(node, _LOOPS):
            number = node.number = next(numbers)  # type: ignore[union-attr]
            body = _without_jumps(node.body, (*loops, number), numbers)
            node.body = _code(f"_skips_{number} = False", node) + body
            done += [*_code(f"_stops_{number} = False", node), node]
            done += unless(f"_stops_{number}", node.orelse)
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            done.append(node)
        else:
            for holder in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
                for field in {"body", "orelse", "finalbody"} & set(holder._fields):
                    block = getattr(holder, field)
                    follows = jumps and field == "orelse" and isinstance(node, ast.Try)
                    block = (
                        unless(skips, block) if follows else _without_jumps(block, loops, numbers)
                    )
                    setattr(holder, field, block)
            done.append(node)
        if jumps:
            return done + unless(skips, statements[place + 1 :])
    return done


class _Converter(ast.NodeTransformer):
    """Converts the body of one function."""

    def __init__(self, function: Any) -> None:
        arguments = function.args.posonlyargs + function.args.args
        self.first_argument = arguments[0].arg if arguments else None
        self.declared: dict[type, set[str]] = {ast.Global: set(), ast.Nonlocal: set()}

    def convert(self, function: Any) -> Any:
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
            return function
        if _has(ast.Yield | ast.YieldFrom, *function.body):
            return function
        for node in _own_nodes(function.body):
            if isinstance(node, ast.Global | ast.Nonlocal):
                self.declared[type(node)].update(node.names)
        last = function.body[-1]
        is_endless = isinstance(last, ast.While) and getattr(last.test, "value", None) in (True, 1)
        body = function.body + _code("" if is_endless else "return", last)
        body = _code("_returns = False", function) + _without_jumps(body, (), itertools.count())
        own = _bound_names(body).difference(*self.declared.values()) | {"_result"}
        function.body = [
            *self._declarations(set(), function),
            *_code(f"if False:\n {' = '.join(sorted(own))} = None", function),
            *self.visit(ast.Module(body, [])).body,
            *_code(f"return {_RUNTIME}.result(lambda: _result)", last),
        ]
        return function

    def _declarations(self, shared: set[str], at: ast.AST) -> list[Any]:
        outer = self.declared[ast.Global]
        kinds = {"global": outer, "nonlocal": (shared | self.declared[ast.Nonlocal]) - outer}
        lines = [f"{kind} {', '.join(sorted(names))}" for kind, names in kinds.items() if names]
        return _code("\n".join(lines), at)

    def _lowered(
        self, node: Any, call: str, blocks: dict[str, list[Any]], **parts: Any
    ) -> list[Any]:
        """A function for each of `blocks`, and then the call of the runtime that takes them."""
        statements = [statement for block in blocks.values() for statement in block]
        shared = _bound_names(statements)
        places = sorted(_changed_places(statements) | shared)
        lowered = []
        for header, block in blocks.items():
            body = self._declarations(shared, node) + self.visit(ast.Module(block, [])).body
            lowered += _code(f"def {header}:\n BODY\n pass", node, BODY=body)
        parts = {name: self.visit(part) for name, part in parts.items()}
        return lowered + _code(f"{_RUNTIME}.{call}, {places})", node, **parts)

    def visit_If(self, node: ast.If) -> Any:
        is_check = isinstance(node.body[-1], ast.Raise)
        call = f"{'check' if is_check else 'if_'}(TEST, _then, _else"
        blocks = {"_then()": node.body, "_else()": node.orelse}
        return self._lowered(node, call, blocks, TEST=node.test)

    def visit_Assert(self, node: ast.Assert) -> Any:
        template = f"if not TEST:\n raise AssertionError({'MESSAGE' if node.msg else ''})"
        return self.visit(_code(template, node, TEST=node.test, MESSAGE=node.msg)[0])

    def visit_While(self, node: Any) -> Any:
        test = _code("return TEST", node, TEST=node.test)
        call = f"while_(_test, lambda: _stops_{node.number}, _body"
        return self._lowered(node, call, {"_test()": test, "_body()": node.body})

    def visit_For(self, node: Any) -> Any:
        body = _code("TARGET = _item", node, TARGET=node.target) + node.body
        call = f"for_(ITEMS, lambda: _stops_{node.number}, _body"
        return self._lowered(node, call, {"_body(_item)": body}, ITEMS=node.iter)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if _has(ast.NamedExpr, *node.values[1:]):  # A lambda would keep the name to itself.
            return self.generic_visit(node)
        template = f"{_RUNTIME}.{'and_' if isinstance(node.op, ast.And) else 'or_'}(A, lambda: B)"
        values = reversed([self.visit(value) for value in node.values])
        return functools.reduce(lambda b, a: _expression(template, node, A=a, B=b), values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        is_not = isinstance(node.op, ast.Not)
        return _expression(f"{_RUNTIME}.not_(A)", node, A=node.operand) if is_not else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        if _has(ast.NamedExpr, node.body, node.orelse):
            return node
        template = f"{_RUNTIME}.choose(TEST, lambda: A, lambda: B)"
        return _expression(template, node, TEST=node.test, A=node.body, B=node.orelse)

    def visit_Call(self, node: ast.Call) -> Any:
        if getattr(node.func, "id", None) == "super" and not node.args and self.first_argument:
            return _expression(f"super(__class__, {self.first_argument})", node)
        self.generic_visit(node)
        node.func = _expression(f"{_RUNTIME}.callee(F)", node, F=node.func)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """A nonlocal name cannot be annotated."""
        plain = _code("A = B" if node.value else "pass", node, A=node.target, B=node.value)
        return self.generic_visit(plain[0])

    def visit_Global(self, node: ast.AST) -> Any:
        return _code("pass", node)

    def visit_FunctionDef(self, node: Any) -> Any:
        is_marked = any("not_to_static" in ast.unparse(mark) for mark in node.decorator_list)
        return node if is_marked else _Converter(node).convert(node)

    def visit_ClassDef(self, node: ast.AST) -> Any:
        return node

    visit_Nonlocal, visit_AsyncFunctionDef = visit_Global, visit_ClassDef


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> list[Any]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, _FUNCTIONS)]


def converted_definition(code: types.CodeType) -> Any:
    """None if its source cannot be found."""
    try:
        definitions = _definitions("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    found = [
        node
        for node in definitions
        if getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    if len(found) != 1:
        return None
    node = copy.deepcopy(found[0])
    return _Converter(node).convert(node)


# Code objects from different files can be equal.
@functools.lru_cache(maxsize=1024)
def _converted_code(code: types.CodeType, file: str, owner: str) -> types.CodeType | None:
    if (node := converted_definition(code)) is None:
        return None
    code_log.write(1, lambda: f"converted {file}:{code.co_firstlineno} to\n{ast.unparse(node)}")
    node.decorator_list, node.args.defaults = [], []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    # The outer function makes the same names free. The class mangles private names.
    template = f"def _({', '.join([_RUNTIME, *code.co_freevars])}):\n class __{owner}:\n  INNER"
    inner = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    module = ast.Module(_code(template, node, INNER=inner), [])
    made = compile(module, file, "exec", __future__.annotations.compiler_flag, dont_inherit=True)
    for _ in range(3):
        made = next(each for each in made.co_consts if isinstance(each, types.CodeType))
    return made


def converted(function: Any) -> Any:
    """A function or a method of the user's, converted. Anything else is returned as it is."""
    if isinstance(function, types.MethodType):
        return types.MethodType(converted(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if not isinstance(function, types.FunctionType) or hasattr(function, "_is_left_alone"):
        return function
    code, module = function.__code__, function.__globals__.get("__name__", "")
    packages = itertools.accumulate(module.split("."), "{}.{}".format)
    if (
        not _ignored.isdisjoint(packages)
        or code.co_flags & _RESUMABLE
        or _RUNTIME in code.co_freevars
    ):
        return function
    owner = ["", *function.__qualname__.split(".")][-2]
    made = _converted_code(code, code.co_filename, owner if owner.isidentifier() else "")
    if made is None:
        return function
    from proa.jit import runtime

    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells[_RUNTIME] = types.CellType(runtime)
    closure = tuple(cells.get(name, types.CellType()) for name in made.co_freevars)
    result = types.FunctionType(made, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
