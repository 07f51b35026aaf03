"""The experiments of docs/known-bugs.md compose. CI does not install the packages that running them needs."""

from pathlib import Path

import pytest

from windtunnel.runner.config.jobs import Invocation, Study

FOLDER = Path(__file__).parents[2] / "examples/known-bugs"
PAGE = Path(__file__).parents[2] / "docs/known-bugs.md"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("experiment/*.yaml")))
def test_a_known_bug_is_listed_and_names_an_agent_and_pinned_versions(name):
    assert f"`{name}`" in PAGE.read_text()
    for job in Study(Invocation(words=[f"experiment={name}"], config_dir=FOLDER, trust=True)).jobs:
        _, version, agent, *_ = job.config.architecture.command
        assert (FOLDER / "agents" / agent).exists()
        assert any((FOLDER / "versions" / version / pins).exists() for pins in ("requirements.txt", "package.json"))
