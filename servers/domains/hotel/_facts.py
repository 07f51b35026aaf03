"""The hotel's fact sheet, and finding the one fact that answers a question without a language model."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import yaml

from windtunnel.core.base import Json

NOTHING = "I have nothing on that. Please ask at the front desk."

# Chosen on benchmarks/routing/tuning.yaml.
COVERAGE_WEIGHT = 0.6
UNANSWERED_WEIGHT = 0.5
SURE = 0.6


def _read(name: str) -> Json:
    return yaml.load(Path(__file__).with_name(name).read_bytes(), yaml.CSafeLoader)


SKILLS = _read("facts.yaml")
EXAMPLES = _read("examples.yaml")
FACTS = {name: fact for skill in SKILLS.values() for name, fact in skill["facts"].items()}


def look_up(question: str) -> str:
    confidence, text = max(_ranker()(question))
    return text if confidence >= SURE else NOTHING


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
            (score + COVERAGE_WEIGHT * coverage - UNANSWERED_WEIGHT * unanswered, fact["text"])
            for score, coverage, fact in zip(scores, vocabulary.coverage(question), FACTS.values(), strict=True)
        ]

    return rank
