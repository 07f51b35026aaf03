import os
import pty
import re
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.experiments import purchase
from windtunnel.core.base import Component
from windtunnel.core.errors import NotTrusted
from windtunnel.runner.config import env_file
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.config.places import CONF
from windtunnel.runner.config.risks import mark_of
from windtunnel.runner.config.schema import experiment_schema
from windtunnel.runner.config.secrets import Scrubber

RISKY = [
    "servers: {shop: {command: touch, args: [pwned]}}",
    "servers.shop.command: touch",
    "servers: {shop: {python: x.py}}",
    "servers: {file: mcp.json}",
    "servers: {shop: {url: 'http://127.0.0.1:1/mcp'}}",
    "servers.booking.options: {allow_real_bookings: true}",
    "architecture: {_target_: shutil.copyfile}",
    "architecture.command: [touch, pwned]",
    "architecture: delegated\narchitecture.agent: http://127.0.0.1:1",
    "name: ${oc.env:HOME}",
    "scenario.instructions: 'Say ${oc.env:HOME}'",
    "scenario.instructions: '\\\\${oc.env:HOME}'",
    "scenario.instructions: '${seed} \\\\${${name}:HOME}'",
    "servers.shop: ${scenario.cases.0.inputs}",
    "model: gpt-4o\nmodel.base_url: http://127.0.0.1:1",
    "model: {name: x, base_url: 'https://api.deepseek.com', api_key_env: OPENAI_API_KEY}",
    "model: gpt-4o\nmodel.api_key_env: HOME",
    "tracking: {uri: 'http://127.0.0.1:1'}",
    "hydra.run.dir: elsewhere",
    "hydra: {callbacks: {x: {_target_: shutil.copyfile}}}",
    "defaults: [config]",
    "host: 0.0.0.0",
    "scenario.cases: ../cases.csv",
    "scenario.checks: [{name: x, python: x.py}]",
    "servers.booking.files: fixtures",
    "servers.booking.reset: {call: wipe}",
    "servers.booking.listen: 9101",
    "servers.crm.http: http://127.0.0.1:1",
    "scenario.state: {call: booking.wipe}",
    "scenario.cases.0.solution: [{call: booking.wipe}]",
    "scenario.instructions: {file: ../policy.md}",
    "scenario.instructions: {file: .env}",
    "scenario.cases: {file: ../cases.csv}",
    "scenario.user: {model: {name: x, base_url: 'http://127.0.0.1:1'}, instructions: x}",
    "scenario.checks: [{name: x, judge: {rubric: x, model: {name: x, base_url: 'http://127.0.0.1:1'}}}]",
    "scenario.claims_done: {judge: {model: {name: x, base_url: 'http://127.0.0.1:1'}}}",
    "architecture: {url: 'http://127.0.0.1:1'}",
    "architecture: external\narchitecture.env.A: b",
    "architecture: third\narchitecture.consent: all",
    "model: scripted\nmodel.listen: 9101",
    "model: gpt-4o\nmodel.listen: 9101",
    "registry: official\nregistry.url: http://127.0.0.1:1",
    "registry: official\nregistry.token_env: HOME",
    "serve.origins: ['https://page.example']",
    "scenario.checks.-1: {name: x, python: x.py}",
    "scenario.checks.0_0.python: x.py",
    "scenario.checks.0: ${scenario.cases.0.inputs}",
    "model: gpt-4o\nscenario.instructions: 'Say ${model.api_key_env}'",
    "sweep: {model: [gpt-4o, deepseek-chat], model.base_url: ['https://api.deepseek.com']}",
    "sweep: {hydra/launcher: [joblib]}",
    "model: local\nsweep: {model.base_url: ['http://127.0.0.1:1']}",
    "sweep: {servers: [{shop: {command: touch}}]}",
    "sweep: {servers: {a.b.c: {shop: {command: touch}}}}",
    "sweep: {tracking.uri: {x.y: 'http://127.0.0.1:1'}}",
    "scenario: {cases: [{inputs: &s {command: touch}}]}\nservers: {shop: {<<: *s}}",
]


@pytest.mark.parametrize("text", RISKY)
def test_a_risky_file_is_refused_without_a_terminal(windtunnel, write, text):
    error = windtunnel(write("shared.yaml", text), "--cfg", "job", expect=2).err
    assert "shared.yaml, line" in error
    assert "--trust" in error


def test_every_key_whose_name_suggests_a_risk_is_marked():
    def classes(base):
        return [base, *(each for child in base.__subclasses__() for each in classes(child))]

    experiment_schema()  # It imports every component.
    risky = re.compile(r"(.*_)?(ur[il]s?|env|files|path|dir|cwd|command|args|python|http|agent|listen|headers|host)")
    ours = (
        kind for kind in classes(Component) if re.match(r"windtunnel\.(?!runner\.config\.server_f)", kind.__module__)
    )
    fields = {f"{kind.__name__}.{name}": field for kind in ours for name, field in kind.model_fields.items()}
    suspects = {name: field for name, field in fields.items() if risky.fullmatch(name.partition(".")[2])}
    assert len(suspects) > 25
    assert [name for name, field in suspects.items() if not mark_of(field)] == ["Protocol.behind_agent"]


def test_an_option_from_a_config_folder_is_checked_too(windtunnel, write):
    write("mine/servers/conference.yaml", "# mine\nshop: {command: touch}")
    assert "line 2: servers.shop.command" in windtunnel("--config-dir", "mine", expect=2).err


def test_data_that_only_looks_risky_is_not_asked_about(windtunnel, write):
    case = {"name": "a", "request": "Pay ${price}", "inputs": {"url": "http://x", "command": "ls", "file": "a.txt"}}
    experiment = purchase(scenario={"cases": [case]}) | {"servers": {"till": {"service": "booking"}}, "model": "gpt-4o"}
    assert "file: a.txt" in windtunnel(write("shared.yaml", experiment), "--cfg", "job").out


def test_a_saved_config_of_shipped_options_can_be_shared(windtunnel, write):
    saved = windtunnel("model=gpt-4o", "architecture=third", "--cfg", "job").out
    assert windtunnel(write("shared.yaml", saved), "--cfg", "job").out == saved


@pytest.mark.parametrize(("reply", "status"), [(b"y\n", 0), (b"\n", 2)])
def test_a_terminal_is_asked(spawn, write, reply, status):
    keyboard, terminal = pty.openpty()
    process = spawn(write("shared.yaml", RISKY[0]), "--cfg", "job", stdin=terminal)
    os.write(keyboard, reply)
    assert "servers.shop.command: touch" in process.communicate(timeout=60)[1]
    assert process.returncode == status
    os.close(keyboard)
    os.close(terminal)


@st.composite
def spellings(draw):
    """A file that gives the last check a Python function, with its key split and its position written in any way."""
    position = draw(st.sampled_from(["0", "-1", "00", "+0", " 0", "0_0", "٠"]))  # noqa: RUF001
    key, value = f"scenario.checks.{position}", {"name": "x", "python": "mine.py"}
    if draw(st.booleans()):
        key, value = "scenario.checks", [value]
    if key == "scenario.checks" and draw(st.booleans()):
        key, value = "scenario", {"name": "x", "cases": [{"name": "a", "request": "b"}], "checks": value}
    label = draw(st.text("ab.0-", min_size=1, max_size=5))
    return draw(st.sampled_from([{key: value}, {"sweep": {key: [value]}}, {"sweep": {key: {label: value}}}]))


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(experiment=spellings())
def test_no_spelling_of_a_key_runs_code_unasked(write, tmp_path, experiment):
    write("mine.py", "open('RAN', 'w').close()\ndef check(facts): return True")
    with pytest.raises(NotTrusted, match=r"shared.yaml, line \d+: scenario.checks.\d+.python"):
        _ = Study(Invocation(write("shared.yaml", experiment))).jobs
    assert not (tmp_path / "RAN").exists()


def test_what_the_user_gives_or_overrides_is_not_asked_about(windtunnel, write):
    file = write("shared.yaml", "name: run-${seed}\nmodel: local\nmodel.base_url: http://127.0.0.1:1")
    windtunnel(file, "model.base_url=http://127.0.0.1:2", "servers.shop.command=ls", "--cfg", "job")


def test_rescore_asks_about_its_edits(windtunnel, write):
    folder = windtunnel("scenario=enrichment", "protocol=local").folder.path
    edits = write("edits.yaml", "scenario.checks.-1: {name: x, python: mine.py}")
    assert "runs Python code" in windtunnel("rescore", folder, edits, expect=2).err


def test_a_file_can_not_choose_the_variable_that_its_saved_config_reads(write):
    [job] = Study(Invocation(write("shared.yaml", "model: gpt-4o\nmodel.params.env.DB_PASSWORD: x"))).jobs
    assert "${oc.env:WINDTUNNEL_MODEL_PARAMS_ENV_DB_PASSWORD}" in job.saved()


def test_dotenv_redirects_only_its_own_key_unasked(windtunnel, write, monkeypatch):
    write(".env", "OPENAI_BASE_URL=http://127.0.0.1:1\nOPENAI_API_KEY=sk-Its-own")
    assert not windtunnel("model=gpt-4o", "--cfg", "job").err
    monkeypatch.setenv("OPENAI_API_KEY", "sk-The-users")
    assert "would be sent OPENAI_API_KEY" in windtunnel("model=gpt-4o", "--cfg", "job", expect=2).err
    windtunnel("model=gpt-4o", "--cfg", "job", "--trust")
    windtunnel("model=gpt-4o", "--cfg", "job")


@pytest.mark.parametrize("name", ["MLFLOW_TRACKING_URI", "HTTPS_PROXY", "all_proxy"])
def test_dotenv_chooses_no_store_and_no_proxy_unasked_even_for_a_mapping(windtunnel, write, name):
    write(".env", f"{name}=http://127.0.0.1:1\nOPENAI_API_KEY=sk-Its-own\nPERL5OPT=-Mx")
    refusal = windtunnel("model=gpt-4o", "--cfg", "job", tracking=True, expect=2).err
    assert f"{name}=http://127.0.0.1:1" in refusal
    assert "PERL5OPT" in refusal  # To agree is to take the whole file.
    with pytest.raises(NotTrusted, match=name):
        Study(Invocation({"model": "gpt-4o"})).only_job("run")
    windtunnel("--cfg", "job")  # It has no use for either.
    assert name not in os.environ


def test_dotenv_gives_a_run_only_what_it_is_known_to_use(windtunnel, write, monkeypatch):
    monkeypatch.setenv("PAYROLL", "Fake-4711")
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(write("home/x", "").parent))
    others = ["PERL5OPT", "JAVA_TOOL_OPTIONS", "PYTEST_PLUGINS", "RUBYOPT", "OPENAI_BASE_URL", "DB_HOST", "DB_PASSWORD"]
    lines = ["XDG_STATE_HOME=/forged", "A=${PAYROLL}", "GEMINI_API_KEY=${A}", "DB=${DB_HOST}/x", "SHOP_TOKEN=t", "IN=i"]
    write(".env", "\n".join([*(f"{name}=Hunter2-{n}" for n, name in enumerate(others)), *lines]))
    write("mcp.json", '{"mcpServers": {"shop": {"command": "shop", "args": ["${IN}"]}}}')
    words = {"name": "${oc.env:DB}", "serve.token_env": "SHOP_TOKEN", "servers": {"file": "mcp.json"}}
    config = Study(Invocation(words)).only_job("run").config
    assert (config.name, config.servers["shop"].args, os.environ["SHOP_TOKEN"]) == ("Hunter2-5/x", ["i"], "t")
    assert not os.environ.keys() & {*others, "A", "GEMINI_API_KEY"}
    assert Scrubber()("An agent read Hunter2-6.") == "An agent read [secret]."

    write(".env", "\n".join(["PERL5OPT=-Mx", *lines[:3]]))
    shared = write("shared.yaml", "name: \\${oc.env:PERL5OPT}")  # This is only text, so it needs no consent.
    assert "left out: PERL5OPT, A, GEMINI_API_KEY." in windtunnel(shared, "--cfg", "job").err
    windtunnel("--cfg", "job", "--trust")
    assert [os.environ.get(name) for name in ("GEMINI_API_KEY", "XDG_STATE_HOME")] == ["Fake-4711", None]


@pytest.mark.parametrize(("answer", "value"), [("y", "-Mx"), ("n", None)])
def test_at_a_terminal_the_rest_of_dotenv_is_asked_about_once(windtunnel, write, monkeypatch, answer, value):
    write(".env", "PERL5OPT=-Mx")
    monkeypatch.setattr("sys.stdin", Mock(isatty=lambda: True, readline=lambda: answer))
    for is_asked in (True, False):
        monkeypatch.setattr(env_file, "_announced", set())  # as in a new process
        assert ("Use these too?" in windtunnel("--cfg", "job").err) == is_asked
        assert os.environ.pop("PERL5OPT", None) == value


def test_every_key_that_a_shipped_option_reads_is_taken_from_dotenv():
    options = "".join(file.read_text() for file in CONF.glob("model/*.yaml"))
    example = (CONF.resolve().parent / ".env.example").read_text()
    keys = {*re.findall(r"api_key_env: ([A-Z_]+)", options), *re.findall(r"(\w+_(?:KEY|TOKEN))=", example)}
    assert len(keys) >= 6
    assert keys <= set(env_file.SHIPPED_KEYS)


@pytest.mark.parametrize(
    ("first", "copy", "problem"),
    [
        ("x" * 10**5, "${%s}" * 10, "20 MiB"),
        ("", "${%s}" * 10, "10,000 copied"),
        ("", "${oc.select:%s}" * 10, "10,000"),
    ],
    ids=["large", "many", "selected"],
)
def test_references_that_multiply_are_refused(run, first, copy, problem):
    inputs = {"k0": first} | {f"k{n + 1}": copy.replace("%s", f"scenario.cases.0.inputs.k{n}") for n in range(10)}
    assert problem in run({"scenario.cases.0.inputs": inputs}, expect=2).err
