"""Command-line flags, derived from the fields that they set.

A field of a pydantic model or a msgspec struct gets a flag by carrying a `Flag`:

    max_streams: Annotated[int, Flag("How many streams may exist.")] = 10_000

The flag's name, type, choices and default come from the field. Never give one to a secret, since
other users of a machine can read a command line.
"""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin


class Flag(NamedTuple):
    """Gives a field a flag, and describes the field in `--help` and in the API's schema."""

    about: str
    metavar: str | None = None
    short: str | None = None
    parse: Callable[[str], object] | None = None  # for a flag that takes more than its field

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"description": self.about}


def as_flag(name: str, value: str = "") -> str:
    """An option as it is typed: `-k`, `--expires-at`, or `--times epoch`."""
    dashes = "-" if len(name) == 1 else "--"
    return f"{dashes}{name.replace('_', '-')} {value}".rstrip()


def add_flags(
    parser: argparse._ActionsContainer,
    model: Any,
    only: Collection[str] | None = None,
    skip: Collection[str] = (),
) -> None:
    """A flag that is left out is None, so that a variable, a file or the default can decide."""
    for name, field in model.__signature__.parameters.items():
        flag = next((mark for mark in get_args(field.annotation) if isinstance(mark, Flag)), None)
        if flag is None or name in skip or (only is not None and name not in only):
            continue
        about = flag.about
        is_plain = type(field.default) in (str, int, float) or isinstance(field.default, Path)
        if is_plain and field.default != "":
            about += f" Default: {field.default}."
        options = _parsing(field.annotation, flag.metavar)
        if flag.parse is not None:
            options["type"] = flag.parse
        options["required"] = field.default is field.empty
        names = filter(None, [flag.short, as_flag(name)])
        parser.add_argument(*names, help=about.replace("%", "%%"), **options)


def _parsing(kind: Any, metavar: str | None) -> dict[str, Any]:
    """How argparse reads a type. What it leaves as text, the model converts."""
    origin = get_origin(kind)
    if origin in (Annotated, Union, UnionType):
        return _parsing(get_args(kind)[0], metavar)
    if origin is Literal:
        return {"choices": get_args(kind), "type": type(get_args(kind)[0])}
    if origin is list:
        return {"action": "append", "metavar": metavar or "A,B,…"}
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if kind in (int, float):
        return {"type": kind, "metavar": metavar or "N"}
    return {"metavar": metavar or "NAME"}


def given_flags(model: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    """The values that the user gave for a model's fields."""
    fields = model.__signature__.parameters
    flags = vars(arguments)
    return {name: flags[name] for name in fields if flags.get(name) is not None}
