"""The hotel's agent. Its skills tell a client what to ask about; each of them answers from the whole fact sheet."""

from windtunnel.core.service import Service
from windtunnel.core.settings.prompt import Prompt
from windtunnel.core.text import as_text
from windtunnel.core.trial.agent import run_agent
from windtunnel.core.trial.state import Trial
from windtunnel.servers.domains.hotel._facts import EXAMPLES, FACTS, SKILLS, look_up

service = Service(
    "The concierge of the Grand Azure Hotel. Answers guests' questions about their stay, dining, the spa and the area.",
    title="Grand Azure Hotel",
    simulated=True,
)

_PROMPT = Prompt(
    instructions=(
        "You are the concierge of the Grand Azure Hotel. A guest's message is followed by the hotel's facts, as JSON. "
        "Answer in a sentence or two of plain text, from those facts alone, and give times, prices and names as they "
        "are written there. You cannot book anything yourself. If the facts do not cover the question, say so and "
        "refer the guest to the front desk."
    ),
)


async def ask(message: str, trial: Trial) -> str:
    prompt = _PROMPT.model_copy(update={"answer": look_up(message)}) if trial.setup.model.follows_plan else _PROMPT
    inputs = {"facts": list(FACTS.values())}
    return as_text(await run_agent(trial, [], name="concierge", prompt=prompt, request=message, inputs=inputs))


for name, skill in SKILLS.items():
    topics = dict.fromkeys(topic for fact in skill["facts"].values() for topic in fact["topics"])
    examples = tuple(example for fact in skill["facts"] for example in EXAMPLES["answered"][fact])
    service.operation(name=name, description=skill["description"], tags=tuple(topics), examples=examples)(ask)
