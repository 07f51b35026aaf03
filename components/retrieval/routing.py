"""Deciding which agent a question is for, if any, from what the agents' cards say. Nothing is sent to find out."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import yaml

from windtunnel.components.retrieval.classifier import Classifier, Vocabulary
from windtunnel.core.operation import Operation

# The weights and thresholds were chosen on benchmarks/routing/tuning.yaml.
COVERAGE_WEIGHT = 0.6
NEGATIVE_WEIGHT = 0.7
SURE = 0.8
PLAUSIBLE = 0.3
MARGIN = 0.3
"""How far the best agent must be ahead of the next."""
PERSONAL = 0.5
"""A sentence with this score holds back the whole message, whatever the others ask."""

MAX_SKILLS = 50
"""The limit for one agent. Strangers write the cards, and the time to fit grows with the cube of the examples."""
MAX_EXAMPLES = 1800
MAX_SENTENCES = 20
FEW_EXAMPLES = 20
"""A skill with fewer gets more, made from its topics."""

_PHRASINGS = (
    "Do you have {}?",
    "Where is the {}?",
    "What time does the {} open?",
    "How much is {}?",
    "Can I get a {}, please?",
)
_SENTENCE_END = re.compile(r"(?<=[.?!;])\s+|\n+")
_PHRASE_END = re.compile(r"[,.;:]|\b(?:and|or)\b")


@dataclass(frozen=True)
class Route:
    ranked: Sequence[Operation] = ()
    """Each agent's most fitting skill, best first."""
    plausible: Sequence[Operation] = ()
    """Those of them that the question may be for."""
    sure: Operation | None = None
    """The one that it is clearly for."""


@dataclass(frozen=True)
class _Skill:
    agent: str
    texts: tuple[str, ...]


def route(question: str, operations: Sequence[Operation]) -> Route:
    """Only an operation that takes plain text can be asked a question."""
    agents: dict[str, list[Operation]] = {}
    for operation in operations:
        if operation.text_argument:
            agents.setdefault(operation.service, []).append(operation)
    skills = [skill for own in agents.values() for skill in own[:MAX_SKILLS]]
    if not skills:
        return Route()
    router = _router(tuple(_Skill(skill.service, _texts(skill)) for skill in skills))
    sentences = _SENTENCE_END.split(question.strip())
    parts = dict.fromkeys([question, *sentences[:MAX_SENTENCES]])
    confidence = dict(zip(skills, map(max, zip(*map(router.confidences, parts), strict=True)), strict=True))

    best = (max(own[:MAX_SKILLS], key=confidence.__getitem__) for own in agents.values())
    ranked = sorted(best, key=confidence.__getitem__, reverse=True)
    top = confidence[ranked[0]]
    plausible = [skill for skill in ranked if confidence[skill] >= max(PLAUSIBLE, top - MARGIN)]
    is_personal = len(sentences) > MAX_SENTENCES or (len(sentences) > 1 and any(map(router.is_personal, sentences)))
    return Route(ranked, plausible, ranked[0] if top >= SURE and len(plausible) == 1 and not is_personal else None)


def _texts(skill: Operation) -> tuple[str, ...]:
    texts = [skill.description, *skill.tags, *skill.examples]
    if len(skill.examples) < FEW_EXAMPLES:
        topics = dict.fromkeys(map(str.strip, [*skill.tags, skill.name, *_PHRASE_END.split(skill.description)]))
        texts += [phrasing.format(topic) for phrasing in _PHRASINGS for topic in topics if topic]
    return tuple(texts)


class _Router:
    """Sets the skills' examples against examples of what is for no agent."""

    def __init__(self, skills: Sequence[_Skill]) -> None:
        share = bisect(range(MAX_EXAMPLES), MAX_EXAMPLES, key=lambda n: sum(min(n, len(each.texts)) for each in skills))
        groups = [skill.texts[:share] for skill in skills]
        self._agents = [skill.agent for skill in skills]
        for_no_agent = (_negative_examples()[kind] for kind in ("vague", "general", "personal"))
        self._classifier = Classifier([*groups, *for_no_agent])
        self._texts: dict[str, list[str]] = {}
        for agent, group in zip(self._agents, groups, strict=True):
            self._texts.setdefault(agent, []).extend(group)
        self._vocabulary = Vocabulary(list(self._texts.values()))

    def confidences(self, text: str) -> list[float]:
        """How well the text fits each skill."""
        text = self._classifier.respelt(text)
        *scores, _, general, personal = self._classifier.scores(text)
        coverage = dict(zip(self._texts, self._vocabulary.coverage(text), strict=True))
        return [
            score + COVERAGE_WEIGHT * coverage[agent] - NEGATIVE_WEIGHT * (general + personal)
            for score, agent in zip(scores, self._agents, strict=True)
        ]

    def is_personal(self, text: str) -> bool:
        return self._classifier.scores(text)[-1] >= PERSONAL


_router = lru_cache(maxsize=8)(_Router)


@cache
def _negative_examples() -> dict[str, list[str]]:
    return dict(yaml.load(Path(__file__).with_name("negative_examples.yaml").read_bytes(), yaml.CSafeLoader))
