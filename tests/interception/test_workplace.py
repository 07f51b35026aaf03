"""The folder that a command is given."""

from pathlib import Path

import pytest

from tests.interception.support import unchanged


@pytest.mark.slow
def test_each_trial_gets_a_fresh_workdir_with_its_files_filled_in(run, write, tmp_path):
    write("home/.tool/config.toml", 'base_url = "{{ model.url }}"\r\nown = "{{ other }} {{ workdir }}"')
    (tmp_path / "home/data.bin").write_bytes(b"\0{{ trial }}\xff")
    source = """
import os, pathlib
home = pathlib.Path.home()
config = (home / ".tool/config.toml").read_bytes().decode()
assert config == f'base_url = "{os.environ["OPENAI_BASE_URL"]}"\\r\\nown = "{{{{ other }}}} {home}"', config
assert (home / "data.bin").read_bytes() == b"\\0{" + b"{ trial }}\\xff"
(home / "used").touch(exist_ok=False)
print(home)
"""
    experiment = unchanged({}, source, env={"HOME": "{{ workdir }}"}, model="scripted", repeats=2)
    experiment["architecture"]["files"] = "home"
    experiment["scenario"]["answer"] = "Done."
    homes = {trial.answer for trial in run(experiment).trials}
    assert len(homes) == 2
    assert not any(Path(home).exists() for home in homes)
    assert "the run has no model" in run(experiment | {"model": "rules"}, expect=2).err
