"""Jinja's sandbox, with a limit on how much one expression may produce.

Each new value is counted. An operation that can make a huge value from small ones is counted before it runs.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import GeneratorType
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.utils import Namespace

MAX_SIZE = 1_000_000
"""The most items, characters or bits that one `*` or `**` may produce."""
MAX_PRODUCED = 20_000_000
"""Characters, in all the values that one expression makes."""
ITEM_SIZE = 8
"""What an item of a list or a mapping counts for, besides its own text."""

_PADDING_METHODS = frozenset({"center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes"})
_SELECTING = frozenset(
    {"d", "default", "first", "last", "list", "matching", "max", "min", "reverse", "sort", "unique"}
    | {"reject", "rejectattr", "select", "selectattr"}
)
"""These filters make no new items, and to measure the old ones would take long."""
_WIDTHS = r"[-#0 +]*([\d*]*)\.?([\d*]*)"

_left: ContextVar[int] = ContextVar("left_to_produce", default=MAX_PRODUCED)


@contextmanager
def size_limit() -> Iterator[None]:
    token = _left.set(MAX_PRODUCED)
    try:
        yield
    finally:
        _left.reset(token)


def _require(size: int) -> None:
    if size > _left.get():
        raise OverflowError(f"what it produces is over the limit of {MAX_PRODUCED:,} characters")


def _counted(value: Any) -> Any:
    if isinstance(value, GeneratorType):
        return (_counted(item) for item in value)
    _require(size := _size(value) + 1)
    _left.set(_left.get() - size)
    return value


def _size(value: Any) -> int:
    """A value that is held twice counts twice, as it would once it is written out."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):  # dict's own views, since a stored trial's mappings object to being read whole
        return ITEM_SIZE * len(value) + sum(map(_size, dict.keys(value))) + sum(map(_size, dict.values(value)))
    if isinstance(value, list | tuple):
        return ITEM_SIZE * len(value) + sum(map(_size, value))
    return value.bit_length() // 3 if isinstance(value, int) else 0


def _amount(values: Iterable[Any]) -> int:
    """The size of arguments that may be a width, or the text to fill in."""
    return sum(abs(each) if isinstance(each, int) else _size(each) for each in values)


def _printf_size(text: str | bytes, values: Any) -> int:
    text = text if isinstance(text, str) else text.decode("latin-1")
    widths = [each for pair in re.findall(("[%)]" if "%(" in text else "%") + _WIDTHS, text) for each in pair]
    from_values = _amount(values) if "*" in widths and isinstance(values, tuple) else 0
    copies = text.count("%(") * _size(values)
    return sum(int(each) for each in widths if each.isdecimal()) + from_values + copies


def _growth(name: str, subject: Any, args: tuple[Any, ...], named: Mapping[str, Any]) -> int:
    """At most how much a filter or a method will add to its subject."""
    given = [*args, *named.values()]
    match name, subject:
        case "format", _:
            return _printf_size(str(subject), named or args)
        case "replace", _:
            old, new = (*args, *(named.get(key) for key in ("old", "new")[len(args) :]))[:2]
            times = subject.count(old or b"") if isinstance(subject, bytes) else str(subject).count(str(old))
            return (times + 1) * _size(new)
        case "indent", str():
            return (len(subject.splitlines()) + 1) * _amount(given)
        case "tojson", _:
            return _amount(given) and _size(subject) * _amount(given)
        case "translate" | "wordwrap" | "urlize", _:
            return _size(subject) * _size([each for each in given if not isinstance(each, int)])
        case "batch" | "round", _:
            return _amount(each for each in given if isinstance(each, int)) * (ITEM_SIZE + _size(given))
        case "list" | "sort" | "slice" | "split" | "rsplit" | "splitlines", str():
            return len(subject) * (2 if "split" in name else ITEM_SIZE)
    return 0


def _joinable(items: Iterable[Any], separator: Any) -> list[Any]:
    _require(ITEM_SIZE * len(items) if isinstance(items, str) else 0)
    listed = list(items)
    _require(len(listed) * _size(separator))
    return listed


def _bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    at = int(hasattr(function, "jinja_pass_arg"))  # Some filters are passed the context first.

    @wraps(function)
    def bounded(*args: Any, **named: Any) -> Any:
        subject, rest = args[at], args[at + 1 :]
        _require(_growth(name, subject, rest, named))
        if name == "join":
            subject = _joinable(subject, rest[0] if rest else named.get("d"))
        elif name == "sum":
            subject = (item for item in subject)  # A sum of lists is slow, and the CPU limit can't interrupt C.
        result = function(*args[:at], subject, *rest, **named)
        return result if name in _SELECTING and not isinstance(subject, str) else _counted(result)

    return bounded


class _Formatter(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        _require(sum(map(int, re.findall(r"\d+", format_spec))))
        return _counted(super().format_field(value, format_spec))


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """Without what it holds, which can change after it has been counted."""
        return "<Namespace>"


class _Compiler(CodeGenerator):
    """Counts what Jinja makes without asking its environment: literals, slices, and the result of `~`."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> None:
        is_slice = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        is_literal = isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and getattr(node, "ctx", "load") == "load"
        if is_slice or is_literal:
            self.write("environment.counted(")
        super().visit(node, *args, **kwargs)
        if is_slice or is_literal:
            self.write(")")

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        self.write("environment.concat(map(str, ")
        self.visit_List(nodes.List(node.nodes), frame)
        self.write("))")


class Sandbox(ImmutableSandboxedEnvironment):
    """Keys come before attributes."""

    code_generator_class = _Compiler
    intercepted_binops = frozenset({"*", "**", "+", "%"})
    counted = staticmethod(_counted)

    def __init__(self, filters: Mapping[str, Callable[..., Any]], **options: Any) -> None:
        # Not optimised, because folding constants would evaluate an expression while compiling it.
        super().__init__(optimized=False, **options)
        kept = {name: each for name, each in {**self.filters, **filters}.items() if name not in ("center", "random")}
        self.filters = {name: _bounded(name, each) for name, each in kept.items()}
        self.globals["namespace"] = _Namespace
        del self.globals["lipsum"]

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        return "".join(map(_counted, pieces))

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _PADDING_METHODS and super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if super().wrap_str_format(value) is None:
            return None
        formatter, text = _Formatter(self), value.__self__
        if value.__name__ == "format_map":
            return lambda mapping: formatter.vformat(text, (), mapping)
        return lambda *args, **named: formatter.vformat(text, args, named)

    def call(__self, __context: Any, __obj: Any, *args: Any, **named: Any) -> Any:
        subject, name = getattr(__obj, "__self__", None), getattr(__obj, "__name__", "")
        if isinstance(__obj, Macro):
            _counted([args, named])
        elif isinstance(subject, str | bytes) and name == "join" and args:
            args = (_joinable(args[0], subject), *args[1:])
        elif isinstance(subject, str | bytes):
            _require(_growth(name, subject, args, {key: each for key, each in named.items() if key[0] != "_"}))
        result = super().call(__context, __obj, *args, **named)
        return result if isinstance(subject, dict) and name == "get" else _counted(result)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        size = 0
        match operator, left, right:
            case ("*", str() | bytes() | list() | tuple() as items, int(times)) | (
                "*",
                int(times),
                str() | bytes() | list() | tuple() as items,
            ):
                size = len(items) * times
                _require(_size(items) * times if size <= MAX_SIZE else 0)
            case "*", int(), int():
                size = left.bit_length() + right.bit_length()
            case "**", int(), int():
                size = left.bit_length() * right
            case "%", str() | bytes(), _:
                _require(_printf_size(left, right))
        if size > MAX_SIZE:
            raise OverflowError(f"the result of {operator} is over the limit of {MAX_SIZE:,} items")
        return _counted(super().call_binop(context, operator, left, right))
