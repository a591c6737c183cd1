"""Like code gets one digest, unlike code gets two, and it is of the code that runs."""

import functools
import importlib
import os
import subprocess
import sys
import textwrap

import pytest

from covey import import_paths
from covey.errors import UsageError
from covey.runs import stored_code
from covey.runs.announcements import announce
from covey.runs.stored_code import identified
from tests.cli.commands import CHECKOUT

GAME = '''"""A game."""
import argparse
import rules
from layers import WIDTH

SIZE = 3
calls = 0

def bonus():
    return 1

def make(scale=1):
    global calls
    calls += 1
    from lazy.inner import EXTRA
    return scale * SIZE + bonus() + rules.PAY + EXTRA

def network():
    return WIDTH

def main(seed):
    agent = network()
    Experiment(agent=agent, environment_factory=make, seed=seed, steps=100)

if __name__ == "__main__":
    main(seed=0)
'''
FILES = {
    "game.py": GAME,
    "rules.py": "import deep\nPAY = abs(10) + deep.MORE\n",
    "deep.py": "MORE = abs(100)\n",
    "layers.py": "WIDTH = 8\n",
    "lazy/inner.py": "EXTRA = abs(1000)\n",
}


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name, module in [*sys.modules.items()]:
        if str(tmp_path) in str(vars(module).get("__file__")) or name == "lazy":
            del sys.modules[name]


def written(folder, files=FILES):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder}/game.py:make"


def edit(file, old, new):
    """Keeps the file's time, as an edit within the same second does for Python's .pyc."""
    before, text = file.stat(), file.read_text()
    assert old in text
    file.write_bytes(text.replace(old, new).encode())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [
        ("game.py", "SIZE = 3", "SIZE = 4", 1115),
        ("game.py", "return 1", "return 2", 1115),
        ("game.py", "scale=1", "scale=2", 1117),
        ("rules.py", "10", "20", 1124),
        ("deep.py", "100", "200", 1214),
        ("lazy/inner.py", "1000", "2000", 2114),
    ],
)
def test_an_edit_is_run_and_changes_the_digest(tmp_path, file, old, new, result):
    name = written(tmp_path)
    before = identified(name)
    assert import_paths.load(name)() == 1114
    assert (identified(name), stored_code.edited_files(name, before)) == (before, [])
    edit(tmp_path / file, old, new)
    assert stored_code.edited_files(name, before) == [tmp_path / file]
    assert import_paths.load(name)() == result
    assert identified(name).digest != before.digest


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("game.py", "\n", "  # So it is.\r\n\r\n"),
        ("game.py", "A game.", "The game."),
        ("game.py", "seed=0", "seed=1"),
        ("game.py", "steps=100", "steps=200"),
        ("game.py", "return WIDTH", "return 2 * WIDTH"),
        ("rules.py", "import deep", "import deep  # For more."),
        ("layers.py", "8", "9"),
    ],
)
def test_what_does_not_touch_it_leaves_the_digest(tmp_path, file, old, new):
    before = identified(name := written(tmp_path))
    edit(tmp_path / file, old, new)
    assert (identified(name), stored_code.edited_files(name, before)) == (before, [])


def test_a_copy_elsewhere_is_alike_and_uses_its_own_neighbours(tmp_path):
    first, copy = written(tmp_path / "a"), written(tmp_path / "b")
    other = written(tmp_path / "c", FILES | {"deep.py": "MORE = 0"})
    found = [identified(name).digest for name in (first, copy, other, first)]
    assert found[0] == found[1] == found[3] != found[2]
    assert [import_paths.load(name)() for name in (first, other, first)] == [1114, 1014, 1114]


def test_a_module_that_the_session_imported_keeps_its_digest_until_it_is_loaded_again(tmp_path):
    name = written(tmp_path)
    sys.path.insert(0, str(tmp_path))
    game = importlib.import_module("game")
    before = identified(game.make).digest
    assert before == identified(name).digest == identified("game:make").digest
    edit(tmp_path / "game.py", "return 1", "return 22")
    assert identified(game.make).digest == before
    assert identified(importlib.reload(game).make).digest != before
    after, game.SIZE = identified(game.make).digest, 5
    assert identified(game.make).digest != after


@pytest.mark.parametrize(("old", "new"), [("SIZE = 3", "SIZE = 4"), ("return 1", "return 2")])
def test_an_edit_from_before_covey_saw_the_module_is_found(tmp_path, old, new):
    name = written(tmp_path)
    sys.path.insert(0, str(tmp_path))
    stale = importlib.import_module("game").make
    edit(tmp_path / "game.py", old, new)
    ran = identified(stale).digest
    assert import_paths.load(name)() == 1115
    assert identified(name).digest != ran


def test_code_that_is_held_for_a_run_outlasts_an_edit(tmp_path):
    held = stored_code.held(written(tmp_path))
    edit(tmp_path / "game.py", "SIZE = 3", "SIZE = 4")
    assert (import_paths.load(f"{tmp_path}/game.py:make")(), held()) == (1115, 1114)


NOTEBOOK = """
import argparse, dataclasses, functools, threading
import numpy as np

class Game:
    made = 0
    pay = {pay}
    def __init__(self, size=0, seed=0):
        Game.made += 1
        self.size = size

@dataclasses.dataclass
class Maker:
    size: object
    calls: int = 0
    def __call__(self):
        self.calls += 1
        return Game(self.size)
    def method(self):
        return Game(self.size)

def closing(size, log=[]):
    count = 0
    def make():
        nonlocal count
        count += 1
        log.append(count)
        return Game(size)
    return make

size, seed, lock = {size}, {seed}, threading.Lock()
args = argparse.Namespace(size=size, seed=seed, out=f"runs/{{seed}}")
table = vars(args)

def function():
    return Game(size)

FACTORIES = [
    function,
    lambda: Game({size}),
    lambda: Game(size=size, seed=seed) if lock else None,
    lambda: Game(args.size, args.seed),
    lambda: Game(table["size"]),
    lambda: Game(table.get("size")),
    lambda size=size, seed=seed: Game(size, seed),
    functools.partial(Game, size),
    functools.partial(Game, size={{"a", "b", size}}),
    functools.partial(Game, size=np.full(2000, size)),
    closing(size),
    Maker(size),
    Maker(size).method,
    functools.cache(lambda: Game(size)),
]
"""


def notebook(pay=1, size=3, seed=0, prelude=""):
    cell = {"__name__": "__main__"}
    exec(prelude + NOTEBOOK.format(pay=pay, size=size, seed=seed), cell)
    return cell["FACTORIES"]


def digests_of(factories):
    return [identified(factory).digest for factory in factories]


def test_code_without_a_name_is_told_apart_by_all_that_it_uses():
    found = digests_of([*notebook(), *notebook(size=4), *notebook(pay=2)])
    assert len(set(found)) == len(found)


def test_it_is_alike_across_seeds_lines_and_calls():
    again = notebook(seed=1, prelude="# A comment.\n\n")
    for factory in again:
        factory()
    assert digests_of(again) == digests_of(notebook())


def test_it_has_a_name_that_people_can_read():
    names = [identified(factory).name for factory in notebook()]
    assert names[2:4] == ["lambda (size=3)"] * 2
    assert (names[7], names[11]) == ("Game (3)", "Maker object (size=3, calls=0)")


def test_a_credential_is_in_no_name_and_no_digest():
    cells = [{"api_key": key, "partial": functools.partial} for key in ("first-key", "second-key")]
    for text in ("lambda: print(api_key)", "partial(print, token=api_key)"):
        first, second = (identified(eval(text, cell)) for cell in cells)
        assert first == second and "first" not in first.name
    key = "first-key"
    assert "first" not in identified(lambda: key).name + identified(functools.partial(id, key)).name


SCRIPT = """
import sys
from covey.runs.announcements import announce
from covey.runs.stored_code import identified
from tests.runs.test_stored_code import digests_of, notebook

def Experiment(environment_factory, seed):
    print(identified(environment_factory).digest, *digests_of(notebook(seed=seed)))

SIZE = 1

def make():
    return SIZE

seed = {seed}
{guard}
    for SIZE in (3, 4):
        Experiment(make, seed=seed)
"""


@pytest.mark.full
@pytest.mark.parametrize("guard", ['if __name__ == "__main__":', "if True:"])
def test_scripts_are_alike_across_processes_and_seeds_but_not_what_their_main_part_sets(
    tmp_path, guard
):
    printed = []
    for seed in (1, 2):
        (script := tmp_path / f"{seed}.py").write_text(SCRIPT.format(seed=seed, guard=guard))
        variables = os.environ | {"PYTHONPATH": str(CHECKOUT), "PYTHONHASHSEED": str(seed)}
        printed.append(subprocess.check_output([sys.executable, script], env=variables, text=True))
    three, four = printed[0].splitlines()
    assert printed[0] == printed[1] and three != four


def test_what_a_script_does_to_prepare_a_seed_is_no_part_of_its_environment(tmp_path):
    script = GAME.partition("def main")[0] + textwrap.dedent("""
        import os, random
        seed = 1
        random.Random().seed(seed)
        os.makedirs(f"{os.path.dirname(__file__)}/{seed}")
        def launch():
            Experiment(environment_factory=make, seed=seed)
    """)
    before = identified(name := written(tmp_path, FILES | {"game.py": script}))
    edit(tmp_path / "game.py", "seed = 1", "seed = 2")
    assert identified(name) == before


def test_code_is_not_run_without_what_its_scripts_main_part_had_set(tmp_path):
    name = written(tmp_path, FILES | {"game.py": GAME + "    SIZE = 4\n"})
    module = import_paths.load_module(f"{tmp_path}/game.py")
    module.SIZE = 4
    used, module.SIZE = {"env": identified(name)}, 3
    with pytest.raises(UsageError, match="main part set SIZE, which"):
        announce({"env": name}, used)
    announce({"env": name}, used, given=["env"])


def test_an_environment_that_a_module_registers_is_covered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, {"registers.py": 'entry = print("deep:Game")', "deep.py": "Game = 1"})
    before = identified("gymnasium:registers:Game-v0")
    edit(tmp_path / "deep.py", "1", "2")
    assert identified("gymnasium:registers:Game-v0").digest != before.digest


@pytest.mark.parametrize("name", ["spread", "gymnasium:CartPole-v1", "pettingzoo:mpe2/simple"])
def test_the_tasks_of_covey_and_its_libraries_go_by_their_names(name):
    assert (identified(name).name, identified(name).digest) == (name, None)


def test_all_code_is_named_before_any_is_imported(tmp_path, capsys):
    loud = 'import sys\nprint("imported", file=sys.stderr)\ndef make(): pass\ndef act(): return 1'
    name = written(tmp_path, {"game.py": loud})
    names = {"env": name, "player of red": name.replace("make", "act"), "agent": "ppo"}
    used = {role: identified(each) for role, each in names.items()}
    edit(tmp_path / "game.py", "return 1", "return 2")
    capsys.readouterr()
    announce(names, used)
    assert capsys.readouterr().err == textwrap.dedent(f"""\
        covey: running {name} as the environment. Its files are as the run used them.
        covey: running {names["player of red"]} as the player of red. It differs from what the \
run used, in game.py.
        imported
    """)


@pytest.mark.parametrize(
    "name",
    [
        *("os:mkdir", "os.path:join", "builtins:print", "posix:mkdir", "this:s", "numpy:save"),
        *(f"{os.__file__}:makedirs", "gymnasium:this:A-v0", "covey.runs.atomic:write_text"),
        *(f"covey.runs.atomic:{x}" for x in ("os.mkdir", "shutil.copy", "Path", "os.environ.copy")),
    ],
)
def test_what_is_plainly_no_factory_is_refused(name, capsys):
    with pytest.raises(UsageError, match="which it cannot be"):
        announce({"env": name}, {})
    assert capsys.readouterr().out == ""  # Importing `this` would print.


def test_an_honest_factory_may_be_made_with_the_standard_library(tmp_path):
    text = """
        import abc, functools
        def plain(size=1): pass
        bound, cached = functools.partial(plain, 2), functools.cache(plain)
        Made = abc.ABCMeta("Made", (), {})
    """
    written(tmp_path, {"code.py": textwrap.dedent(text)})
    names = [f"{tmp_path}/code.py:{name}" for name in ("bound", "cached", "Made")]
    for name in [*names, "covey.environments.tasks.spread:Spread"]:
        announce({"env": name}, {})
    assert len({identified(name).digest for name in names}) == 3
