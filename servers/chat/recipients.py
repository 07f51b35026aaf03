"""Who a message may be for. On `rules` this is only ever a suggestion: the guest sees it, and decides."""

import asyncio
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from windtunnel.components.retrieval.routing import Route, route
from windtunnel.core.trial.setup import Setup
from windtunnel.servers.chat.agents import Agent, Agents

_KINDS_OF_SOFTWARE = {"agent", "assistant", "bot", "service"}
_SMALL_WORDS = {"the", "a", "an", "and", "of", "for", "at", "in", "on", "by"}


def guest_chooses(setup: Setup) -> bool:
    """A plan that routes would have to guess. A language model, or a plan that names its services, needs no help."""
    return setup.model.follows_plan and any(step.route for step in setup.scenario.plan)


async def suggest(text: str, agents: Agents, asking: Agent | None) -> Agent | None:
    """The connected agent that the text names, or else is clearly for, or else that has just asked the guest."""
    named = named_in(text, agents.candidates())
    able = [agent for agent in named or agents if agent.state == "connected" and not agent.is_silent]
    if named and len(able) == 1:
        return able[0]
    routed = await route_among(text, able)
    if skill := (next(iter(routed.ranked), None) if named else routed.sure):
        return agents.get(skill.service)
    return asking if asking in able else None


async def likely(text: str, agents: Agents) -> list[Agent]:
    """Those that the text may be for, connected or not, the likeliest first."""
    by_name = {agent.name: agent for agent in agents.candidates()}
    named = named_in(text, list(by_name.values()))
    return named or [by_name[skill.service] for skill in (await route_among(text, list(by_name.values()))).plausible]


async def route_among(text: str, agents: Sequence[Agent]) -> Route:
    return await asyncio.to_thread(route, text, [skill for agent in agents for skill in agent.skills()])


def named_in(text: str, agents: Sequence[Agent]) -> list[Agent]:
    """By a proper name if the text has one, so that "the Azure Hotel" is not every hotel."""
    takes_text = [agent for agent in agents if any(skill.text_argument for skill in agent.skills())]
    by_name = [agent for agent in takes_text if has_name(text, agent.title)]
    return by_name or [agent for agent in takes_text if has_noun(text, agent.title)]


def has_name(text: str, title: str) -> bool:
    """The whole title, or two of its words in a row: "Grand Azure"."""
    name, said = _words(title), f" {' '.join(_words(text))} "
    parts = [name, *(pair for pair in pairwise(name) if _SMALL_WORDS.isdisjoint(pair))]
    return any(part and f" {' '.join(part)} " in said for part in parts)


def has_noun(text: str, title: str) -> bool:
    """What the title says it is, as in "the gallery" or "Gallery, are you open?" for the Gallery of Modern Art."""
    name = [word for word in _words(title) if word not in {*_KINDS_OF_SOFTWARE, "the"}]
    nouns = map(re.escape, list(takewhile(lambda word: word not in _SMALL_WORDS - {"and"}, name))[-1:])
    return any(re.search(rf"(\b(the|this|your|ask) +|@){noun}\b|^\s*{noun} *[,:]", text.casefold()) for noun in nouns)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
