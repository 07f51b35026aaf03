import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.own.support import files_holding
from windtunnel.core.blanking import MASK, Secrets
from windtunnel.core.secrets.matching import MIN_PIECE
from windtunnel.core.text import clip
from windtunnel.runner.config.secrets import redacted

KEYS = st.text('ABCDEFGH0123456789-/"\\é', min_size=8, max_size=60).filter(lambda key: not key.isdigit())
PROSE = st.text("xyz [].,\n", max_size=30)
QUOTED = st.sampled_from(
    [str, repr, json.dumps, lambda key: quote(key, safe=""), lambda key: json.dumps(json.dumps(key))]
)

ECHO = '''
from windtunnel import Service

def service(**options):
    shop = Service("Sells pens.")

    @shop.operation(writes=True)
    def buy() -> dict[str, str | int]:
        """Buy."""
        receipt = "x" * 150 + options["api_key"]
        return {"receipt": receipt, "db": options["db_password"], "pin": options["pin_secret"], "city": "Vienna"}

    return shop
'''


@given(key=KEYS, before=PROSE, after=PROSE, quoted=QUOTED)
def test_a_secret_is_blanked_however_it_is_quoted(key, before, after, quoted):
    blanked = Secrets([key])(before + quoted(key) + after)
    assert MASK in blanked
    assert not set(blanked) & set("ABCDEFGH0123456789")
    assert blanked.startswith(before)
    assert blanked.endswith(after)


@given(key=KEYS, before=PROSE, data=st.data())
def test_what_clipping_leaves_of_a_secret_is_blanked(key, before, data):
    kept = data.draw(st.integers(MIN_PIECE, len(key) - 1))
    assert Secrets([key])(clip(before + key, len(before) + kept)).startswith(f"{before}{MASK}… [")
    assert Secrets([key])(f"...{key[-kept:]} {before}").startswith(f"...{MASK}")


@given(keys=st.lists(KEYS, min_size=1, max_size=3), data=st.data())
def test_what_is_hidden_is_revealed_whole(keys, data):
    pieces = [*keys, *(key[:5] + "…" for key in keys), "[secret 0 0 0 9]", " ", "A"]
    text, secrets = "".join(data.draw(st.lists(st.sampled_from(pieces)))), Secrets(keys)
    assert secrets.reveal(secrets.hide(text)) == text
    assert not any(key in secrets.hide(text) for key in keys)


def test_checks_see_secrets_whole_and_nothing_stored_holds_one(run, windtunnel, write, monkeypatch):
    key, pin = "sk-Fake-" + "0123456789abcdef" * 10, 8471920365518274
    monkeypatch.setenv("SHOP_API_KEY", key)
    monkeypatch.setenv("SORT_KEY", "Vienna")
    options = {"api_key": "${oc.env:SHOP_API_KEY}", "db_password": "passed", "pin_secret": pin}
    checks = [
        {"name": "whole", "assert": f"effects[0].result.receipt.endswith('{key}') and answer == effects[0].result"},
        {"name": "quotes it", "assert": "answer.receipt == ''"},
    ]
    scenario = {"name": "s", "cases": [{"name": "a", "request": "hi"}], "checks": checks, "answer": "{{ bought }}"}
    experiment = {
        "servers": {"passed": {"python": str(write("pens.py", ECHO)), "options": options}},
        "scenario": scenario | {"plan": [{"id": "bought", "call": "passed.buy"}]},
        "recovery": "safe",
        "faults": {"rules": [{"kind": "lost_reply", "attempts": [1]}]},
    }
    done = run(experiment)
    [trial] = done.trials
    assert [check.passed for check in trial.checks] == [True, False]
    assert trial.answer == {"receipt": "x" * 150 + MASK, "db": MASK, "pin": MASK, "city": "Vienna"}
    assert trial.effects[0].service == "passed"
    assert key[:12] not in done.out + done.err
    assert files_holding(key[:12], "logs") == files_holding(str(pin), "logs") == []
    edit = "scenario.checks.1.assert='answer.pin > 0'"
    assert "had a secret blanked" in windtunnel("rescore", done.folder.path, edit, expect=2).err


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:Pw-2222@${oc.env:HOST}/shop",
        "postgres://${oc.env:USER}:Pw-2222@db/shop",
        "https://${oc.env:HOST,${oc.env:OTHER}}/x?api_key=Pw-2222&user=${oc.env:USER}",
        "host=${oc.env:HOST} password=Pw-2222",
        "${oc.env:SCHEME}://app:Pw-2222@db/?token=${oc.env:TOKEN}",
        "Server=${oc.env:HOST};Password=Pw-2222;User=${oc.env:USER}",
        "${oc.env:HEADER}: Bearer Pw-2222",
    ],
)
def test_a_literal_secret_beside_a_variable_is_saved_as_a_variable(text):
    assert redacted({"url": text}) == {"url": text.replace("Pw-2222", "${oc.env:WINDTUNNEL_URL_SECRET}")}
