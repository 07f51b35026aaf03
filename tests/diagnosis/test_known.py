"""`--accept` writes `known`, and leaves the rest of the file as it was."""

import pytest

from windtunnel.core.errors import SetupError
from windtunnel.runner.config.document import read
from windtunnel.runner.config.known import write_known

ENTRIES = [
    "pay.POST /a written twice, after lost_reply:504 at pay.POST /a #2",
    "caf\N{LATIN SMALL LETTER E WITH ACUTE}: x",
]


@pytest.mark.parametrize(
    "text",
    [
        "# mine\nseed: 1\nknown: []   # mine\nname: x\n",
        "# mine\nseed: 1\nname: x",
        "# mine\nseed: 1\nknown:\nname: x\n",
        "# mine\nseed: 1\nknown: # mine\n- old\n- older\n\n# mine\nname: x\n",
        "# mine\nseed: 1\nknown: [old,\n  older]\nname: x\n",
        "\ufeff# mine\r\nseed: 1\r\nknown: []\r\nname: x\r\n",
        "---\n  seed: 1\n  name: >-\n    x\n...\n",
        '{"seed": 1, "known": ["old"], "name": "x"}',
        '{"seed": 1, "name": "x"}',
    ],
)
@pytest.mark.parametrize("entries", [ENTRIES, []])
def test_only_known_changes(tmp_path, text, entries):
    (file := tmp_path / "a.windtunnel.yaml").write_bytes(text.encode())
    write_known(file, entries)
    assert read(file).data == {"seed": 1, "name": "x", "known": entries}
    after = file.read_bytes().decode()
    assert after.count("# mine") == text.count("# mine")
    assert (after[0], "\r\n" in after) == (text[0], "\r\n" in text)


def test_a_line_that_stays_keeps_its_comment(tmp_path):
    (file := tmp_path / "a.windtunnel.yaml").write_text("known:\n  - stays  # until March\n  - goes  # cured\n")
    write_known(file, ["stays", "new"])
    assert file.read_text() == "known:\n  - stays  # until March\n  - new\n"


def test_a_file_that_it_would_spoil_is_left_alone(tmp_path):
    (file := tmp_path / "a.windtunnel.yaml").write_text(text := "known: &all [old]\ncases: *all\n")
    with pytest.raises(SetupError, match="It needs:\nknown:\n- new"):
        write_known(file, ["new"])
    assert file.read_text() == text
