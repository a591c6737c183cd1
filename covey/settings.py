"""Frozen dataclasses of settings, each with its default, range and help written once."""

import contextlib
import contextvars
import copy
import dataclasses
import functools
import typing
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Optional, TypeVar

import pydantic
from pydantic.fields import FieldInfo
from typing_extensions import dataclass_transform

from covey.errors import UsageError, unknown_name

T = TypeVar("T")

AUTO = "auto"  # How files and flags spell None: Covey chooses the value.
LARGEST_COUNT = 10**12

_reasons = contextvars.ContextVar[dict[str, str]]("reasons")

# `Auto[float]` may be None until the builder's `resolve` chooses it. All else reads it later.
if TYPE_CHECKING:
    Auto = Annotated[T, AUTO]
else:
    Auto = Optional

ONE_OR_MORE = pydantic.BeforeValidator(lambda value: (value,) if isinstance(value, int) else value)
Layers = Annotated[
    tuple[Annotated[int, pydantic.Field(ge=1, le=8192)], ...],
    ONE_OR_MORE,
    pydantic.Field(min_length=1, max_length=16),
]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass that checks its values when it is built."""
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)  # type: ignore[return-value]


def setting(default: Any, help_text: str, **limits: Any) -> Any:
    """Declares a field. `limits` are pydantic's: `ge`, `gt`, `le` and `lt`."""
    metadata = {"description": help_text, **limits}
    if isinstance(default, Hashable):
        return dataclasses.field(default=default, metadata=metadata)
    return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)


def inherited(cls: type, name: str, default: Any) -> Any:
    """Declares another default for a field of `cls`, and keeps its range and help."""
    limits = {field.name: dict(field.metadata) for field in dataclasses.fields(cls)}[name]
    return setting(default, limits.pop("description"), **limits)


def fields_of(cls: type) -> dict[str, FieldInfo]:
    return dict(_described(cls))


@functools.cache
def _described(cls: type) -> dict[str, FieldInfo]:
    describe: Any = FieldInfo.from_annotated_attribute
    return {field.name: describe(field.type, field) for field in dataclasses.fields(cls)}


@dataclasses.dataclass(frozen=True)
class Ambiguous:
    """A flag's value that has several meanings, as `1,500` is a pair, a number or a name."""

    meanings: tuple[Any, ...]

    def __repr__(self) -> str:
        return repr(self.meanings[0])


def as_type(value: Any, annotation: Any) -> Any:
    """Returns the first meaning of an `Ambiguous` value that has this type, or else its first."""
    if not isinstance(value, Ambiguous):
        return value
    adapter = pydantic.TypeAdapter(annotation)
    for meaning in value.meanings:
        with contextlib.suppress(pydantic.ValidationError):
            adapter.validate_python(meaning)
            return meaning  # Not converted: a sweep names its folders by what was typed.
    return value.meanings[0]


def as_field_types(cls: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `values`, with one meaning for each of those that are fields of `cls`."""
    names = [name for name in fields_of(cls) if isinstance(values.get(name), Ambiguous)]
    types = typing.get_type_hints(cls, include_extras=True) if names else {}
    return {**values, **{name: as_type(values[name], types[name]) for name in names}}


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    """Returns the settings that a user typed, or raises one `UsageError` about the first fault."""
    fields, values = fields_of(cls), as_field_types(cls, values)
    for name, value in values.items():
        if name not in fields:
            raise unknown_name("setting", name, fields).about(name)
        kind = fields[name].annotation
        if isinstance(value, bool) and bool not in (kind, *typing.get_args(kind)):
            message = f"{name} = {str(value).lower()}: this setting is not a switch"
            raise UsageError(message).about(name)
    try:
        return cls(**{name: None if value == AUTO else value for name, value in values.items()})
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not fault["loc"]:
            raise UsageError(reason) from None
        name = str(fault["loc"][0])
        raise UsageError(f"{name} = {values.get(name)!r}: {reason}").about(name) from None


def as_values(instance: Any) -> dict[str, Any]:
    """Returns what `build` takes to make `instance` again."""
    return {k: AUTO if v is None else v for k, v in dataclasses.asdict(instance).items()}


def fill(instance: T, reason: str = "", /, **choices: Any) -> T:
    """Returns `instance` with `choices` in the fields that the user left to Covey.

    The user is shown the `reason`, which is a few words.
    """
    unset = {name: value for name, value in choices.items() if getattr(instance, name) is None}
    if reason:
        _reasons.get({}).update(dict.fromkeys(unset, reason))
    return dataclasses.replace(instance, **unset)  # type: ignore[type-var]


@contextlib.contextmanager
def collecting_reasons() -> Iterator[dict[str, str]]:
    """Yields a dict that gains the reason for each setting that `fill` chooses meanwhile."""
    token = _reasons.set({})
    try:
        yield _reasons.get()
    finally:
        _reasons.reset(token)
