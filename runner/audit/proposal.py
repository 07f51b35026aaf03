"""Asking a language model for the arguments. It sees the tools' descriptions, and has no say in any verdict."""

from collections.abc import Iterable, Sequence
from itertools import islice

from windtunnel.components.planners.llm import LLM
from windtunnel.components.side_model import ask
from windtunnel.core.errors import Failure, SetupError
from windtunnel.core.network import Directory, Network
from windtunnel.core.operation import Operation
from windtunnel.core.text import as_text, clip, embedded_json
from windtunnel.core.trial.state import new_token
from windtunnel.runner.audit.given import Arguments
from windtunnel.runner.config.build import resolve, validate
from windtunnel.runner.config.jobs import Invocation, Study

TOOLS_AT_A_TIME = 8
INSTRUCTIONS = """\
You propose test arguments for the tools of an MCP server. Each will be called on an empty server, after the tools \
before it, to see whether a second call repeats its effect. So each call must be valid and must change something.
Answer with one JSON object that maps each tool's name to its arguments, with those that create things first.
Write {{ name }} in every name, key, path and id that you choose, such as "{{ name }}.txt". It is replaced by a word \
that nothing real has. Leave out an id that the server generates: it is passed on from an earlier reply."""


def language_model(words: Sequence[str], *, trusted: bool) -> LLM:
    """Build the model from words such as `model=claude model.timeout=300`, as a run takes them."""
    study = Study(Invocation(words=words, trust=trusted))
    fields = resolve({"model": study.composed(next(study.settings.cells()))[0]["model"]})["model"]
    if not str(fields.pop("_target_", "")).endswith("llm.LLM"):
        raise SetupError("Only a language model can propose arguments. Give one, such as model=gpt-6-luna.")
    return validate(LLM, fields, ("model",))


async def propose(model: LLM, tools: Iterable[Operation], instructions: str) -> dict[str, Arguments]:
    proposed: dict[str, Arguments] = {}
    network, remaining = Network(Directory()), iter(tools)
    try:
        while batch := {tool.name: tool for tool in islice(remaining, TOOLS_AT_A_TIME)}:
            described = {
                name: {"description": each.description, "schema": each.input_schema} for name, each in batch.items()
            }
            question = as_text({"server": instructions, "proposed so far": proposed, "tools": described})
            reply = await ask(model, network, INSTRUCTIONS, [{"role": "user", "content": question}], new_token())
            if not isinstance(answer := embedded_json(reply.text), dict):
                raise SetupError(f"{model.name} proposed no arguments. It said: {clip(reply.text, 300)!r}")
            proposed |= {name: each for name, each in answer.items() if name in batch and isinstance(each, dict)}
    except Failure as failure:
        raise SetupError(f"The model {failure}") from None
    finally:
        await network.close()
    return proposed
