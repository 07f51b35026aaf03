"""Expressions in config: sandboxed Jinja in which an undefined name is an error and keys come before attributes.

An *expression* is bare (`probe.total == 3`). A *template* is any JSON whose strings may hold `{{ expressions }}`; a
string that is one expression keeps that expression's type.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pkgutil import resolve_name
from typing import Annotated, Any, TypeAlias

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.utils import missing
from pydantic import AfterValidator, BeforeValidator

from windtunnel.core.base import Json
from windtunnel.core.expressions.cpu_limit import cpu_limit
from windtunnel.core.expressions.sandbox import Sandbox, size_limit
from windtunnel.core.text import as_text, clip

_ONE_EXPRESSION = re.compile(r"\s*\{\{((?:(?!\{\{).)*)\}\}\s*", re.DOTALL)


class ExpressionError(Exception):
    def __init__(self, problem: object, template: str) -> None:
        super().__init__(f"{problem}, in `{clip(' '.join(template.split()), 200)}`")
        self.template = template


class Missing(UndefinedError):
    """`key` is not in `container`. Checks use this to tell a wrong answer from a typo in the check."""

    def __init__(self, message: str, container: object, key: object) -> None:
        if isinstance(container, dict):
            message = f"there is no key '{key}' among [{clip(', '.join(map(str, container)), 200)}]"
        super().__init__(message)
        self.container = container
        self.key = key


class _Undefined(StrictUndefined):
    def __init__(self, hint: str | None = None, obj: object = missing, name: str | None = None, exc: Any = None):
        super().__init__(hint, obj, name, exc or partial(Missing, container=obj, key=name))  # type: ignore[arg-type]


def _plain(value: Any) -> Json:
    """Jinja's lazy values as JSON. An undefined one raises."""
    if isinstance(value, str):
        return str.__str__(value)  # `tojson`, `safe` and `escape` give a subclass, which protobuf refuses.
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value]


# The filters know English and geography, so they are components, which core finds by name as it does links.
_FILTERS = resolve_name("windtunnel.components.expressions.filters:FILTERS")
_SANDBOX = Sandbox(_FILTERS, undefined=_Undefined, finalize=lambda value: as_text(_plain(value)))


def _only_expression(template: str) -> str | None:
    match = _ONE_EXPRESSION.fullmatch(template)
    return match and match[1]


@lru_cache(maxsize=4096)
def _compile(template: str) -> Callable[[Mapping[str, Json]], Any]:
    if (expression := _only_expression(template)) is not None:
        return _SANDBOX.compile_expression(expression, undefined_to_none=False)
    return _SANDBOX.from_string(template).render


def _has_markup(text: str) -> bool:
    return "{{" in text or "{%" in text


def render(template: Json, names: Mapping[str, Json]) -> Json:
    if isinstance(template, dict):
        return {key: render(value, names) for key, value in template.items()}
    if isinstance(template, list):
        return [render(item, names) for item in template]
    if not (isinstance(template, str) and _has_markup(template)):
        return template
    try:
        used = {name: names[name] for name in _names_in_text(template) if name in names}
        with cpu_limit(), size_limit():
            return _plain(_compile(template)(used))
    except Exception as error:
        raise ExpressionError(error, template) from error


def as_template(expression: str) -> str:
    return "{{ " + expression + " }}"


def evaluate(expression: str, names: Mapping[str, Json]) -> Json:
    return render(as_template(expression), names)


def _strings(template: Json) -> Iterator[str]:
    if isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _strings(item)
    elif isinstance(template, str) and _has_markup(template):
        yield template


def names_in(template: Json) -> set[str]:
    """The top-level names that a template reads."""
    return {name for text in _strings(template) for name in _names_in_text(text)}


@lru_cache(maxsize=4096)
def _names_in_text(text: str) -> frozenset[str]:
    with cpu_limit(), size_limit():
        return frozenset(meta.find_undeclared_variables(_SANDBOX.parse(text)))


@lru_cache(maxsize=1024)
def paths_in(expression: str) -> tuple[str, ...]:
    """The longest paths that an expression reads, such as `probe.total`, so that a verdict can show their values."""

    def path(node: nodes.Node) -> str | None:
        match node:
            case nodes.Name(name=name) if name not in _SANDBOX.globals:
                return name
            case nodes.Getattr(node=inner, attr=key) if prefix := path(inner):
                return f"{prefix}.{key}"
            case nodes.Getitem(node=inner, arg=nodes.Const(value=key)) if prefix := path(inner):
                return f"{prefix}[{key!r}]"
        return None

    def walk(node: nodes.Node) -> Iterator[str]:
        if found := path(node):
            yield found
            return
        for child in node.iter_child_nodes():
            is_method = isinstance(node, nodes.Call) and child is node.node and isinstance(child, nodes.Getattr)
            yield from walk(child.node if is_method else child)  # type: ignore[attr-defined]

    return tuple(dict.fromkeys(walk(_SANDBOX.parse(as_template(expression)))))


def _valid_template(template: Json) -> Json:
    for text in _strings(template):
        try:
            with cpu_limit(), size_limit():
                _compile(text)
        except (TemplateSyntaxError, RecursionError, SyntaxError, TimeoutError) as error:
            raise ValueError(f"{error}, in `{clip(text, 200)}`") from None
    return template


def _bare(expression: Json) -> Json:
    """Forgive braces around an expression, and YAML's reading of `true` as a boolean."""
    if isinstance(expression, bool):
        return str(expression).lower()
    return _only_expression(expression) or expression if isinstance(expression, str) else expression


def _valid_expression(expression: str) -> str:
    _valid_template(as_template(expression))
    if _only_expression(as_template(expression)) is None:
        raise ValueError("write an expression without {{ braces }}")
    return expression


Template: TypeAlias = Annotated[Json, AfterValidator(_valid_template)]
TextTemplate: TypeAlias = Annotated[str, AfterValidator(_valid_template)]
Expression: TypeAlias = Annotated[str, BeforeValidator(_bare), AfterValidator(_valid_expression)]
