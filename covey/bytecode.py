"""What compiled code does, and which variables it uses. A notebook's functions have no file."""

import dis
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_SCOPES = {"GLOBAL": "global", "NAME": "global", "DEREF": "closure", "FAST": "local"}
_COPIES = ("DUP_TOP", "DUP_TOP_TWO", "COPY")  # They come before the operator of `x.y += 1`.
_CHANGING_METHODS = frozenset(
    ["add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"]
)


class Use(NamedTuple):
    """One mention of a variable.

    Attributes:
        scope: "global", "closure" or "local".
        path: its name, and then the attributes and constant keys that lead on: `args.size`.
        writes: whether what the path leads to is set or changed.
    """

    scope: str
    path: tuple[Any, ...]
    writes: bool


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yields `code`, and that of all the functions and classes in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def outline(code: CodeType) -> tuple[Any, ...]:
    """Returns its instructions, without lines, docstrings or the name of its file."""
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return arguments, *(
        (x.opname, outline(x.argval) if isinstance(x.argval, CodeType) else _operand(code, x))
        for x in _instructions(code)
    )


def uses(code: CodeType) -> Iterator[Use]:
    """Leaves out those of the functions and classes in it."""
    instructions = _instructions(code)
    for index, instruction in enumerate(instructions):
        action, _, kind = instruction.opname.partition("_")
        if kind in _SCOPES and action in ("LOAD", "STORE"):
            following = instructions[index + 1 : index + 20]
            path, writes = _followed(following) if action == "LOAD" else ((), True)
            yield Use(_SCOPES[kind], (instruction.argval, *path), writes)


def uses_when_called(code: CodeType) -> Iterator[Use]:
    """Yields the uses in all the functions of `code`, which may be one itself."""
    for each in nested(code):
        if each.co_flags & inspect.CO_NEWLOCALS:
            yield from uses(each)


def imports(code: CodeType) -> Iterator[str]:
    """Yields the modules that it may import. A relative name starts with dots."""
    for each in nested(code):
        instructions = _instructions(each)
        for index, instruction in enumerate(instructions):
            if instruction.opname == "IMPORT_NAME":
                level, members = (x.argval for x in instructions[index - 2 : index])
                yield (module := "." * level + instruction.argval)
                yield from (f"{module}{'.' * bool(instruction.argval)}{x}" for x in members or ())
        for text in texts(each):  # As in a registry's entry point, "package.module:Class".
            if (":" in text and " " not in text) or "import_module" in each.co_names:
                module = text.partition(":")[0]
                if all(map(str.isidentifier, module.split("."))):
                    yield module


def texts(code: CodeType) -> list[str]:
    constants = (x.argval for x in _instructions(code) if x.opname == "LOAD_CONST")
    return [constant for constant in constants if isinstance(constant, str)]


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "NOP")]


def _operand(code: CodeType, instruction: dis.Instruction) -> Any:
    # `dis` does not look up the names of a call's keywords.
    return (
        code.co_consts[instruction.arg or 0]
        if instruction.opname == "KW_NAMES"
        else instruction.argval
    )


def _followed(rest: list[dis.Instruction]) -> tuple[tuple[Any, ...], bool]:
    """Returns the path that these instructions take from a value, and whether they write to it."""
    path: tuple[Any, ...] = ()
    while len(rest) > 1:  # The last one returns.
        first, second = rest[:2]
        keyed = first.opname == "LOAD_CONST"
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if first.argval in _CHANGING_METHODS:
                return path, True
            if first.argval == "get" and second.opname == "LOAD_CONST":
                return (*path, second.argval), False
            path, rest = (*path, first.argval), rest[1:]
        elif keyed and second.opname == "BINARY_SUBSCR":
            path, rest = (*path, first.argval), rest[2:]
        elif first.opname == "STORE_ATTR" or (keyed and second.opname == "STORE_SUBSCR"):
            return (*path, first.argval), True
        elif first.opname in _COPIES and second.opname == "LOAD_ATTR":
            return (*path, second.argval), True
        elif first.opname.startswith("LOAD_") and (
            second.opname in ("STORE_SUBSCR", "DUP_TOP_TWO")
            or (second.opname, second.arg) == ("COPY", 2)
        ):
            return (*path, first.argval) if keyed else path, True
        else:
            break
    return path, False
