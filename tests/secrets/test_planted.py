import base64
import json
import random
import string
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from tests.external.test_model import choose
from tests.own.support import files_holding
from tests.secrets import shop
from tests.support.model import loopback_model
from windtunnel.core.blanking import MASK

LETTERS = string.ascii_letters + string.digits
PLAIN = "set_cookie reply_header signed_link xml_reply code bearer access_id signature header cookie"
CONFIGURED = "variable qualified_variable url_variable env_file config_header config_argument config_variable"
WITH_SIGNS = "reply nested_reply event large_reply form json zipped multipart query basic in_url"

VAULT = '''
from windtunnel import Service

def service():
    vault, issued = Service("Keeps notes."), []

    @vault.operation()
    def login(password: str) -> dict[str, str]:
        """Log in."""
        issued.append("t0" + __import__("secrets").token_hex(12))
        return {"access_token": issued[-1]} if password == "Hunter2-old" else {}

    @vault.operation(writes=True)
    def change(token: str, new_password: str) -> bool:
        """Change the password."""
        return token in issued

    return vault
'''


def planted(seed):
    draw = random.Random(seed)

    def text(length, letters=LETTERS):
        return "".join(draw.choices(letters, k=length))

    keys = {name: f"{text(draw.randint(12, 40))}7" for name in f"{PLAIN} {CONFIGURED}".split()}
    keys |= {name: f"{text(12)}{text(3, '+/=&%:@é' + chr(34) + chr(92))}{text(12)}7" for name in WITH_SIGNS.split()}
    return keys | {
        "shape_in_path": f"{text(10, '123456789')}:AA{text(33)}",
        "stripe_shape": f"sk_live_{text(60)}",
        "github_shape": f"ghp_{text(36)}",
        "jwt_shape": f"eyJ{text(20)}.eyJ{text(30)}.{text(43)}",
    }


def traces_of(key):
    """Its ends, which no escaping changes, and the whole of it in Basic authentication."""
    key = key.rpartition(".")[2]  # A recording keeps a JWT's claims.
    return {key[:12], key[-12:], quote(key), quote_plus(key), base64.b64encode(f"ada:{key}".encode()).decode()}


def leaked(key, files):
    stored = b"".join(file.read_bytes() for file in files)
    return [name for name, each in key.items() if any(trace.encode() in stored for trace in traces_of(each))]


def set_variables(monkeypatch, key):
    monkeypatch.setenv("SHOP_TOKEN", key["variable"])
    monkeypatch.setenv("SECRET_KEY_BASE", key["qualified_variable"])
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{key['url_variable']}@db/shop")


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), shop.Shop) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_no_output_holds_a_secret_wherever_it_came_from(run, windtunnel, write, monkeypatch, url, seed):
    key = planted(seed)
    write("planted.json", json.dumps(key))
    write(".env", f"MAIL_PASSWORD={key['env_file']}\n")
    set_variables(monkeypatch, key)
    command = [sys.executable, "-S", shop.__file__, "{{ servers.shop.url }}", "{{ request }}"]
    experiment = {
        "servers": {"shop": {"http": url, "headers": {"X-Tenant": key["config_header"]}}},
        "architecture": {
            "command": [*command, "--api-key", key["config_argument"]],
            "env": {"API_KEY_PROD": key["config_variable"]},
        },
        "scenario": {
            "name": "planted",
            "cases": [{"name": ending, "request": ending} for ending in ("answer", "crash")],
            "checks": [
                {"name": "whole", "assert": "answer and '[secret' not in answer"},
                {"name": "quotes them", "assert": "answer == ''"},
            ],
        },
    }
    done = run(experiment, "--junit", "out/junit.xml", tracking=seed > 0, expect=None)
    answered, crashed = sorted(done.trials, key=lambda trial: trial.case)
    assert [check.passed for check in answered.checks] == [True, False]
    assert answered.answer.count("[secret") == len(key)
    assert MASK in crashed.error
    assert answered.answer.endswith("order-7c1e55b0")
    assert answered.calls[1].result == {"next_page_token": "page-4f9a1c77", "total_tokens": 12345678}

    write("out/terminal", done.out + done.err)
    folders = ["logs", "out", *["mlruns"] * (seed > 0)]
    assert leaked(key, [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3])
def test_a_recording_holds_no_secret_and_plays_back(windtunnel, write, monkeypatch, url, seed):
    key = {name: each for name, each in planted(seed).items() if not name.startswith(("config", "env_file"))}
    write("planted.json", json.dumps(key))
    set_variables(monkeypatch, key)
    recorded = windtunnel("record", "--", sys.executable, "-S", shop.__file__, url, "answer", tracking=True)
    tested = windtunnel("test", "--trust", "explore.kinds=[rate_limit]", "explore.target=*login", expect=None)
    assert tested.status in (0, 1), tested.out + tested.err
    write("terminal", recorded.out + recorded.err + tested.out + tested.err)
    files = [file for file in Path().rglob("*") if file.is_file() and file.name != "planted.json"]
    assert Path("agent.recording.jsonl") in files
    assert leaked(key, files) == []


@pytest.mark.slow
def test_blanking_changes_no_verdict_on_rescore_or_replay(run, windtunnel, write):
    def model(conversation):
        results = [each["content"] for each in conversation.body["messages"] if each["role"] == "tool"]
        if not results:
            return conversation.call("login", password="Hunter2-old")
        token = json.loads(results[0])["access_token"]
        if len(results) < 3:
            return conversation.call("change", token=token, new_password=f"Swordfish-{len(results)}")
        return "Done"

    checks = [
        {"name": "let in", "assert": "effects | map(attribute='result.result') | list == [true, true]"},
        {"name": "two", "assert": "effects[0].arguments != effects[1].arguments"},
    ]
    cases = [{"name": "a", "request": "Log in with Hunter2-old, please."}]
    experiment = {
        "servers": {"vault": {"python": str(write("vault.py", VAULT))}},
        "scenario": {"name": "s", "cases": cases, "checks": checks},
    }
    with loopback_model(model) as endpoint:
        done = run(experiment, choose(endpoint))
    [trial] = done.trials
    assert trial.outcome == "passed"
    assert [effect.arguments for effect in trial.effects] == [
        {"token": MASK, "new_password": MASK},
        {"token": MASK, "new_password": "[secret 2]"},
    ]
    assert trial.repeats() == []
    assert files_holding("Swordfish", "logs") == []
    assert files_holding("Hunter2", "logs") == [done.folder.config_file.relative_to(Path.cwd())]

    rescored = windtunnel("rescore", done.folder.path, "scenario.checks.0.assert='effects | length == 2'")
    assert [(each.outcome, each.effects) for each in rescored.trials] == [("passed", trial.effects)]
    assert "It ends as the recorded trial did" in windtunnel("replay", done.folder.path, trial.id, "--trust").out
