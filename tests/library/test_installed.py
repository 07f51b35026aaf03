"""Each kind of install, used from a project that has its own `components/` and `servers/`."""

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
    from servers.stock import PENS
    assert windtunnel.run("shop.windtunnel.yaml", trust=True, repeats=PENS).metrics["success_rate"] == 1
    assert windtunnel.__file__.startswith((sys.prefix, sys.prefix.replace("venv", "source")))
""",
}


def shell(*words, cwd=None):
    plain = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    ended = subprocess.run(words, cwd=cwd, env=os.environ | plain, capture_output=True, text=True, timeout=250)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def install(kind, folder):
    """An environment with a copy of the checkout installed. It borrows this one's libraries, so nothing is fetched."""
    source, environment = folder / "source", folder / "venv"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "docs", "logs", "mlruns")
    shutil.copytree(CHECKOUT, source, symlinks=True, ignore=ignored)
    venv.create(environment, symlinks=True)
    [site] = environment.glob("lib/*/site-packages")
    (site / "zz-libraries.pth").write_text(str(Path(pytest.__file__).parents[1]))
    if kind == "wheel":  # by way of the sdist
        shell(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
        what = list(folder.glob("*.whl"))
    elif kind == "git":
        git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            shell(*git, *words)
        what = [f"git+{source.as_uri()}"]
    else:
        what = ["--editable", source]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    shell(environment / "bin/python", "-m", "pip", "install", *offline, *what)
    return environment / "bin"


@pytest.mark.parametrize("kind", ["wheel", "git", "editable"])
def test_a_project_runs_an_experiment_through_the_api_and_pytest(kind, tmp_path, write):
    programs, project = install(kind, tmp_path), tmp_path / "project"
    python = programs / "python"
    for name, text in PROJECT.items():
        write(f"project/{name}", text)

    for packages in ([], ["components", "servers"]):
        for package in packages:
            write(f"project/{package}/__init__.py", "")
        assert "2 passed" in shell(python, "-m", "pytest", "--windtunnel-trust", cwd=project)

    study = ["experiment=static-vs-dynamic", "architecture=third", "faults=none", "repeats=1", "protocol=local"]
    assert "13/13" in shell(python, "-m", "runner", *study, "tracking.enabled=false", cwd=project)
    assert shell(programs / "windtunnel", "--version", cwd=project).startswith("Windtunnel ")
    typed = "import importlib.resources as r; print((r.files('windtunnel') / 'py.typed').is_file())"
    assert shell(python, "-c", typed, cwd=project) == "True\n"
