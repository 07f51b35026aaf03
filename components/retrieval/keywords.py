"""Ranking texts by the words that they share with a query. It suits a search by name, and loads no model."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

_WORD = re.compile(r"[^\W_]+")
_PARTICLE_HYPHEN = re.compile(r"(?<=\w)-(?=(?:in|out|up|off)\b)")
_ENDING = re.compile(r"(?<=...)(?:ations?|ings?|ies|ed|es|(?<!s)s|e|y)$")
_DOUBLED = re.compile(r"(?<=.([b-df-hj-np-tv-z]))\1$")
_FILLER = re.compile(
    "a|about|an|and|any|are|at|be|by|can|could|d|do|does|for|from|get|has|have|how|i|if|in|info|is|it|its|like|ll|m|me|"
    "my|of|on|or|our|out|please|s|so|some|t|tell|that|the|there|this|to|up|us|want|was|we|what|when|where|which|who|"
    "will|with|would|you|your"
)


def _stem(word: str) -> str:
    return _DOUBLED.sub("", _ENDING.sub("", word))


def _words(text: str) -> list[str]:
    """A particle stays on its word, because "check-in" is not about checking."""
    return _WORD.findall(_PARTICLE_HYPHEN.sub("", text.casefold()))


@lru_cache(maxsize=1024)
def _stems(text: str) -> frozenset[str]:
    return frozenset(_stem(word) for word in _words(text) if not _FILLER.fullmatch(word))


def _compounds(text: str) -> set[str]:
    """Neighbouring words as one, so that "checking out" finds "checkout" and "Wi-Fi" finds "wifi"."""
    pairs = (pair for pair in pairwise(_words(text)) if not _FILLER.fullmatch(pair[0]))
    return {_stem(head + second) for first, second in pairs for head in (first, _stem(first))}


def relevance(query: str, texts: Sequence[str]) -> list[float]:
    """A score for each text: the query's words that it has, rarer ones counting for more. 0 if it has none."""
    asked = _stems(query) | _compounds(query)
    shared = [asked & _stems(text) for text in texts]
    return [
        sum(math.log(1 + len(texts) / sum(stem in other for other in shared)) for stem in sorted(stems))
        for stems in shared
    ]
