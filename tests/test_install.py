"""Covey as a user installs it, on this environment's dependencies: nothing is downloaded."""

import ast
import email
import importlib.metadata
import json
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[1]
UV = CHECKOUT / ".venv-uv/bin/uv"
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]

pytestmark = pytest.mark.xdist_group("install")  # So that the wheel is built once.


def run(*command, cwd, status=0, **variables):
    """Returns what a command printed, away from the settings of any make or git that started us."""
    inherited = ("PYTHONPATH", "MAKE", "MFLAGS", "GIT_")
    env = {key: value for key, value in os.environ.items() if not key.startswith(inherited)}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env | variables,
        capture_output=True,
        text=True,
        timeout=500,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def copy_source(target):
    """Building in the checkout would leave files there, and pick up those of earlier builds."""
    shutil.copytree(CHECKOUT / "covey", target / "covey", ignore=shutil.ignore_patterns("*.pyc"))
    for pattern in ("pyproject.toml", "setup.py", "requirements*.txt", "README.md"):
        for path in CHECKOUT.glob(pattern):
            shutil.copy(path, target)
    return target


def git_url(folder):
    if shutil.which("git") is None:
        pytest.skip("needs git")
    copy_source(folder)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        run(*git, *arguments, cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{folder.as_uri()}"


def make_environment(folder):
    """Returns the bin folder of a new virtual environment that sees this one's packages."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    # Folders that a .pth file names are not searched for others, so an editable Covey stays hidden.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = copy_source(tmp_path_factory.mktemp("source"))
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, ".", cwd=source)
    (path,) = source.glob("covey-*.whl")
    return path


@pytest.fixture(scope="module")
def metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        return email.message_from_bytes(archive.read(name))


def ranges(lines, python, extra="", platform="linux", machine="x86_64"):
    """Returns the versions that pip would be allowed to install of each package."""
    system = {
        "python_version": python,
        "sys_platform": platform,
        "platform_machine": machine,
        "extra": extra,
    }
    versions = {}
    for requirement in map(Requirement, lines):
        if requirement.marker is None or requirement.marker.evaluate(system):
            name = canonicalize_name(requirement.name)
            assert name not in versions or requirement.extras, requirement
            assert versions.get(name, requirement.specifier) == requirement.specifier
            versions[name] = requirement.specifier
    return versions


def pins(metadata, *system, **more):
    declared = ranges(metadata.get_all("Requires-Dist"), *system, **more)
    return {name: str(allowed).removeprefix("==") for name, allowed in declared.items()}


@pytest.mark.parametrize("python", ["3.10", "3.11"])
def test_every_dependency_has_one_tested_version_inside_its_range(metadata, python):
    lines = [
        x for path in CHECKOUT.glob("requirements*.txt") for x in path.read_text().splitlines()
    ]
    tested = ranges([x for x in lines if x and not x.startswith("#")], python)
    declared = {}
    for extra in metadata.get_all("Provides-Extra"):
        declared |= ranges(metadata.get_all("Requires-Dist"), python, extra)
    assert tested.keys() == declared.keys()
    for name, (pin,) in tested.items():
        assert pin.operator == "==" and pin.version in declared[name], name
    exact = {name for name, allowed in declared.items() if str(allowed).startswith("==")}
    assert {x for x in exact if not x.startswith("tensor")} <= {
        *("dm-acme", "dm-launchpad", "dm-reverb", "ray")
    }


def imported_packages():
    for path in (CHECKOUT / "covey").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_an_installed_covey_trains_and_evaluates_outside_the_checkout(origin, wheel, tmp_path):
    package = wheel if origin == "wheel" else git_url(tmp_path / "repository")
    programs = make_environment(tmp_path / "environment")
    python, covey = programs / "python", programs / "covey"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", package, cwd=tmp_path)
    location = run(python, "-c", "import covey; print(covey.__file__)", cwd=tmp_path)
    assert Path(location).is_relative_to(programs.parent)

    run(covey, "train", "ddpg", "--env", "spread", "--steps", 300, "--out", "run", cwd=tmp_path)
    assert "covey" in json.loads((tmp_path / "run" / "run.json").read_text())["versions"]
    if origin == "git":  # Once as a person reads it, and once as a script does.
        assert "return" in run(covey, "evaluate", "run", cwd=tmp_path)
    else:
        score = json.loads(run(covey, "evaluate", "run", "--json", cwd=tmp_path))
        assert score["mean_return"] < 0
        assert score["team_return"] == pytest.approx(3 * score["mean_return"], rel=1e-3)


def test_a_git_url_installs_the_command(tmp_path):
    programs, url = make_environment(tmp_path / "environment"), git_url(tmp_path / "repository")
    run(programs / "python", "-m", "pip", "install", *OFFLINE, "-I", url, cwd=tmp_path)
    assert "mad4pg" in run(programs / "covey", "list", cwd=tmp_path)


def test_the_wheel_holds_all_of_the_package_and_nothing_else(wheel):
    source = wheel.parent
    files = {str(path.relative_to(source)) for path in source.glob("covey/**/*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files


@pytest.mark.parametrize(
    ("python", "tensorflow", "reverb", "launchpad"),
    [("3.11", "2.15.", "0.14.", False), ("3.10", "2.8.", "0.7.", True)],
)
def test_each_python_gets_a_set_that_was_built_together(
    metadata, python, tensorflow, reverb, launchpad
):
    default = pins(metadata, python)
    assert default["tensorflow"].startswith(tensorflow)
    assert default["tensorboard"].startswith(tensorflow)
    assert default["dm-reverb"].startswith(reverb)
    assert ("dm-launchpad" in default) == launchpad
    assert default.keys() >= {"dm-acme", "dm-sonnet", "dm-tree", "trfl", "mpe2"}
    for_ray = {"3.11": {"ray"}, "3.10": {"ray", "cryptography"}}[python]
    assert pins(metadata, python, "ray").keys() - default.keys() == for_ray
    assert pins(metadata, python, "dev").keys() - default.keys() >= {"pytest", "ruff", "mypy"}


def test_whatever_the_source_imports_is_declared(metadata):
    declared = {
        name
        for x in metadata.get_all("Provides-Extra")
        if x != "dev"
        for name in pins(metadata, "3.10", x)
    }
    providers = importlib.metadata.packages_distributions()
    # These may not be installed.
    providers |= {"launchpad": ["dm-launchpad"], "ray": ["ray"], "pyspiel": ["open-spiel"]}
    providers |= {"absl": ["absl-py"]}  # Python 3.10 reads only top_level.txt, which it lacks.
    outside = set(imported_packages()) - sys.stdlib_module_names - {"covey"}
    assert "tensorflow" in outside
    assert [
        package
        for package in outside
        if declared.isdisjoint(map(canonicalize_name, providers.get(package, [package])))
    ] == []


@pytest.mark.parametrize(
    ("python", "platform", "machine"),
    [
        ("3.9", "linux", "x86_64"),
        ("3.12", "linux", "x86_64"),
        ("3.11", "darwin", "x86_64"),
        ("3.10", "linux", "aarch64"),
    ],
)
def test_elsewhere_the_requirements_stop_pip_with_the_reason(metadata, python, platform, machine):
    impossible = pins(metadata, python, platform=platform, machine=machine)["dm-reverb"]
    assert impossible.endswith("needs.python.3.10.or.3.11.on.linux.x86.64")


def test_the_wheel_names_its_pythons(metadata):
    allowed = SpecifierSet(metadata["Requires-Python"])
    assert list(allowed.filter(["3.9.18", "3.10.0", "3.11.9", "3.12.0"])) == ["3.10.0", "3.11.9"]


@pytest.mark.parametrize(
    ("fact", "value"), [("python_version", "3.12.1"), ("system", "Darwin"), ("machine", "aarch64")]
)
def test_elsewhere_a_build_from_source_stops_with_the_reason(fact, value):
    pretend = f"import platform, runpy; platform.{fact} = lambda: {value!r}"
    message = run(
        sys.executable, "-c", f"{pretend}; runpy.run_path('setup.py')", cwd=CHECKOUT, status=1
    )
    assert message.startswith("Covey needs Python 3.10 or 3.11 on Linux x86-64")
    assert value in message


def test_make_refuses_an_unsupported_python():
    if shutil.which("make") is None:
        pytest.skip("needs make")
    message = run("make", "install", "PYTHON_VERSION=3.12", cwd=CHECKOUT, status=2)
    assert "Covey needs Python 3.10 or 3.11" in message
    assert not (CHECKOUT / ".venv-3.12").exists()


@pytest.mark.skipif(not UV.exists(), reason="needs the uv that `make test` installs")
def test_make_finds_a_python_that_pyenv_has_not_selected(tmp_path):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    programs, shim = tmp_path / f"versions/{version}.0/bin", tmp_path / f"shims/python{version}"
    for folder in (programs, shim.parent):
        folder.mkdir(parents=True)
    shim.write_text("#!/bin/sh\nexit 127\n")  # As pyenv's does.
    shim.chmod(0o755)
    (programs / shim.name).symlink_to(Path(sys.executable).resolve())
    (shim.parent / "touch").symlink_to(shutil.which("touch"))
    make = shutil.which("make"), "-f", CHECKOUT / "Makefile", f"UV={UV}", f"PYENV_ROOT={tmp_path}"
    bare = {"cwd": tmp_path, "PATH": str(shim.parent), "UV_NO_MANAGED_PYTHON": "1"}
    run(*make, f".venv-{version}/.created", f"PYTHON_VERSION={version}", **bare)
    made = tmp_path / f".venv-{version}/bin/python"
    assert made.resolve() == Path(sys.executable).resolve()


@pytest.mark.skipif(not UV.exists(), reason="needs the uv that `make test` installs")
def test_make_says_that_uv_will_fetch_a_python_that_is_missing(tmp_path):
    make = shutil.which("make"), "-f", CHECKOUT / "Makefile", f"UV={UV}", f"PYENV_ROOT={tmp_path}"
    bare = {"PATH": str(tmp_path), "UV_PYTHON_INSTALL_DIR": str(tmp_path / "pythons")}
    bare |= {"UV_PYTHON_DOWNLOADS": "never"}
    made = subprocess.run(
        [*make, ".venv-3.11/.created"], cwd=tmp_path, env=bare, capture_output=True, check=False
    )
    assert made.stdout.decode().startswith(
        f"There is no Python 3.11 here, so uv downloads one into {tmp_path}/pythons.\n"
    )
    assert made.returncode == 2 and not (tmp_path / ".venv-3.11/.created").exists()
