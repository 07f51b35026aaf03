"""The hotel's fact sheet, and finding the one fact that answers a question without a language model."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import yaml

from windtunnel.components.retrieval.small_talk import reply_to_small_talk
from windtunnel.core.base import Json

NOTHING = "I have nothing on that. Please ask at the front desk."
NEAREST = "The nearest thing I know is this: {} If that does not answer your question, please ask at the front desk."

# Chosen on benchmarks/routing/tuning.yaml.
COVERAGE_WEIGHT = 0.6
UNANSWERED_WEIGHT = 0.5
SURE = 0.6

_FILLERS = re.compile(
    r"an?|the|this|that|and|is|are|am|be|do|does|did|can|could|may|would|will|i|we|me|us|you|my|y?our|it|t?here|to|of"
    r"|for|at|in|on|any|some|have|has|get|want|need|like|what|tell|know|today|tonight|tomorrow|please|hi|hello|thanks"
)


def _read(name: str) -> Json:
    return yaml.load(Path(__file__).with_name(name).read_bytes(), yaml.CSafeLoader)


SKILLS = _read("facts.yaml")
EXAMPLES = _read("examples.yaml")
FACTS = {name: fact for skill in SKILLS.values() for name, fact in skill["facts"].items()}


def look_up(question: str) -> str:
    if reply := reply_to_small_talk(question, "concierge"):
        return reply
    confidence, name = max(_ranker()(question))
    if confidence < SURE:
        return NOTHING
    text: str = FACTS[name]["text"]
    return text if _answers(name, question) else NEAREST.format(text)


def _answers(name: str, question: str) -> bool:
    """The classifier finds a question's subject, and not what is asked about it.

    So a fact passes as the answer only if the question has no word that is new to it and its examples, such as the
    "much" of "How much is breakfast?", and no other fact's topic, such as the taxi of "a taxi to the airport".
    """
    asked, own = _terms(question), _terms(FACTS[name]["text"], *FACTS[name]["topics"])
    topics = _terms(*(topic for fact in FACTS.values() for topic in fact["topics"]))
    return asked <= own | (_terms(*EXAMPLES["answered"][name]) - topics)


def _terms(*texts: str) -> set[str]:
    words = re.findall(r"\w+", re.sub(r"['\u2019]\w+", "", " ".join(texts).casefold()))
    return {word.removesuffix("s") for word in words if not _FILLERS.fullmatch(word)}


@cache
def _ranker() -> Callable[[str], list[tuple[float, str]]]:
    # Every run that names the hotel imports this module, and most never need NumPy or the embeddings.
    from windtunnel.components.retrieval.classifier import Classifier, Vocabulary

    groups = [[fact["text"], *fact["topics"], *EXAMPLES["answered"][name]] for name, fact in FACTS.items()]
    classifier, vocabulary = Classifier([*groups, EXAMPLES["unanswered"]]), Vocabulary(groups)

    def rank(question: str) -> list[tuple[float, str]]:
        question = classifier.respelt(question)
        *scores, unanswered = classifier.scores(question)
        return [
            (score + COVERAGE_WEIGHT * coverage - UNANSWERED_WEIGHT * unanswered, name)
            for score, coverage, name in zip(scores, vocabulary.coverage(question), FACTS, strict=True)
        ]

    return rank
