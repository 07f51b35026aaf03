"""Each kind of install, used from a project that has its own `components/`, `servers/` and `runner/`."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.own.support import CHECKOUT

pytestmark = pytest.mark.slow

PROJECT = {
    "components/prices.py": "PEN = 3",
    "servers/stock.py": "PENS = 7",
    "runner/laps.py": "LAPS = 7",
    "shop.py": """
from components.prices import PEN
from servers.stock import PENS
from windtunnel import Service

service = Service("Sells pens.")

@service.operation()
def worth() -> str:
    return str(PEN * PENS)
""",
    "checks.py": """
from components.prices import PEN

def check(facts):
    return facts["answer"] == f"Worth {7 * PEN}"
""",
    "shop.windtunnel.yaml": """
servers: {shop: {python: shop.py}}
scenario:
  name: shop
  cases: [{name: worth, request: What is the stock worth?}]
  plan: [{id: worth, call: shop.worth}]
  answer: Worth {{ worth }}
  checks: [{name: right, python: checks.py}]
gates: {success_rate: {min: 1}}
tracking: {enabled: false}
""",
    "test_shop.py": """
import sys
import windtunnel

def test_the_api():
    from runner.laps import LAPS
    assert windtunnel.run("shop.windtunnel.yaml", trust=True, repeats=LAPS).metrics["success_rate"] == 1
    assert windtunnel.__file__.startswith((sys.prefix, sys.prefix.replace("venv", "source")))
""",
}
CODE_FILES = """
from windtunnel.components.registry import entries_in
from windtunnel.core.text import clip
from windtunnel.runner.config.places import options_in
from windtunnel.servers.hosting.catalog import bundled
print(*(each.__code__.co_filename for each in (entries_in, clip, options_in, bundled)), sep="\\n")
"""
KNOWN_TO_GIT = [
    "components/registry.py",
    "windtunnel/core/text.py",
    "runner/config/places.py",
    "servers/hosting/catalog.py",
]


def shell(*words, cwd=None):
    plain = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    ended = subprocess.run(words, cwd=cwd, env=os.environ | plain, capture_output=True, text=True, timeout=250)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def install(kind, folder):
    """An environment with a copy of the checkout installed. It borrows this one's libraries, so nothing is fetched."""
    source, environment = folder / "source", folder / "venv"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "docs", "examples", "logs", "mlruns")
    shutil.copytree(CHECKOUT, source, symlinks=True, ignore=ignored)
    if kind in ("zip", "editable without links"):
        for link in [each for each in (source / "windtunnel").iterdir() if each.is_symlink()]:
            target = str(link.readlink())
            link.unlink()
            link.write_text(target)  # This is what unzipping, or git without `core.symlinks`, makes of a link.
    venv.create(environment, symlinks=True)
    [site] = environment.glob("lib/*/site-packages")
    (site / "zz-libraries.pth").write_text(str(borrowed_libraries(folder)))
    if kind in ("wheel", "sdist"):
        shell(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "--outdir", folder / "dist", source)
        what = list((folder / "dist").iterdir())
    elif kind == "zip":
        what = [shutil.make_archive(folder / "main", "zip", folder, "source")]
    elif kind == "git":
        git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            shell(*git, *words)
        what = [f"git+{source.as_uri()}"]
    else:
        what = ["--editable", source]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    shell(environment / "bin/python", "-m", "pip", "install", *offline, *what)
    return environment / "bin"


def borrowed_libraries(folder):
    """This environment's packages without Windtunnel, which would stand in for whatever an install lacks."""
    (libraries := folder / "libraries").mkdir()
    for each in Path(pytest.__file__).parents[1].iterdir():
        if "windtunnel" not in each.name and each.name != "runner":
            (libraries / each.name).symlink_to(each)
    return libraries


@pytest.mark.parametrize("kind", ["wheel", "sdist", "zip", "git", "editable", "editable without links"])
def test_each_install_runs_the_conference_and_leaves_a_project_its_own_folders(kind, tmp_path, write):
    programs, project = install(kind, tmp_path), tmp_path / "project"
    python = programs / "python"
    for name, text in PROJECT.items():
        write(f"project/{name}", text)

    words = ["scenario=conference", "architecture=third", "tracking.enabled=false", "--json"]
    [run] = json.loads(shell(python, "-m", "runner", *words, cwd=project))["runs"]
    assert run["metrics"]["success_rate"] == 1
    assert shell(programs / "windtunnel", "--version", cwd=project).startswith("Windtunnel ")
    assert "double-booking" in shell(programs / "windtunnel", "list", cwd=project)
    typed = "import importlib.resources as r; print((r.files('windtunnel') / 'py.typed').is_file())"
    assert shell(python, "-c", typed, cwd=project) == "True\n"

    for packages in ([], ["components", "servers", "runner"]):
        for package in packages:
            write(f"project/{package}/__init__.py", "")
        assert shell(python, "-c", "import components.prices, runner.laps, servers.stock", cwd=project) == ""
        if kind in ("wheel", "editable"):  # The other kinds install the same files as one of these.
            assert "2 passed" in shell(python, "-m", "pytest", "-Werror", "--windtunnel-trust", cwd=project)

    # A traceback names the file that a function's code came from.
    files = [Path(line) for line in shell(python, "-c", CODE_FILES, cwd=project).splitlines()]
    if "editable" in kind:
        assert [str(file.relative_to(tmp_path / "source")) for file in files] == KNOWN_TO_GIT
    else:
        assert all(file.is_relative_to(tmp_path / "venv") for file in files)
        assert all(file.match(known) for file, known in zip(files, KNOWN_TO_GIT, strict=True))


def test_a_traceback_in_the_checkout_names_files_as_git_does():
    files = shell(sys.executable, "-c", CODE_FILES, cwd=CHECKOUT).splitlines()
    assert files == [str(CHECKOUT / known) for known in KNOWN_TO_GIT]
