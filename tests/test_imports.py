"""Imports point one way, so that each part can be read without the parts that use it."""

import ast
import graphlib
from pathlib import Path

import pytest

import covey

PACKAGE = Path(covey.__file__).parent

# A part may import those of its own line and of the lines below.
LAYERS = (
    ("__init__", "__main__", "attention", "cli", "parts"),
    ("tuning",),
    ("sweeps", "reports", "exporting"),
    ("launchers",),
    ("nodes",),
    ("experiments",),
    ("agents", "evaluation"),
    ("trainers", "executors", "runs"),
    ("networks", "losses", "replay", "environments"),
    (
        "extras",
        "flat_function",
        "import_paths",
        "module_names",
        "needs",
        "payload",
        "resources",
        "settings",
        "specs",
    ),
    ("errors", "nests", "types"),
    ("bytecode", "console", "tensorflow_memory", "tether", "user_modules"),
)
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imported_names(path):
    """Yields what a file imports, late imports and those for type checkers included."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


IMPORTS = {
    path: [name for name in imported_names(path) if name.startswith("covey.")]
    for path in sorted(PACKAGE.rglob("*.py"))
}


def test_no_part_imports_one_above_it():
    assert {part_of(path) for path in IMPORTS} == DEPTH.keys()
    upwards = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path, names in IMPORTS.items()
        for name in names
        if DEPTH.get(name.split(".")[1], 0) < DEPTH[part_of(path)]
    ]
    assert upwards == []


def test_no_parts_import_each_other():
    needs = {part: set() for part in DEPTH}
    for path, names in IMPORTS.items():
        needs[part_of(path)] |= {name.split(".")[1] for name in names} - {part_of(path)}
    graphlib.TopologicalSorter(needs).prepare()  # It raises on a cycle, and names it.


def test_launchers_know_no_algorithm():
    general = ("agents.builders.base", "agents.registry", "trainers.base", "trainers.replicas")
    general += ("trainers.variables", "agents.builders.refusals", "agents.learners")
    particular = [
        name
        for path, names in IMPORTS.items()
        for name in names
        if part_of(path) in ("launchers", "nodes", "experiments")
        and name.split(".")[1] in ("agents", "trainers", "losses")
        and not name.removeprefix("covey.").startswith(general)
    ]
    assert particular == []


@pytest.mark.parametrize("name", covey.__all__)
def test_each_public_name_loads(name):
    assert getattr(covey, name).__name__ == name


def test_dir_shows_the_names_that_load_on_first_use():
    assert {*covey.__all__, "agents", "launchers", "parts"} <= {*dir(covey)}
    assert {"mad4pg", "multi_explore"} <= {*dir(covey.agents)} and "ray" in dir(covey.launchers)
