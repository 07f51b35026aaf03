"""The filters that expressions have besides Jinja's own."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta

from windtunnel.components.expressions.figures import states, times_not_in
from windtunnel.components.retrieval.keywords import relevance
from windtunnel.core.base import Json
from windtunnel.core.expressions.cpu_limit import search

EARTH_RADIUS_KM = 6371

_DEPARTURE = (
    r"\b(?:from|out of|(?:leav|depart)(?:e|ing)?|(?:based|live|living|am|I.m) in|home is) "
    r"(?!(?:from|on|in|at|the|for|a|my)\b)"
    r"((?:St\. )?[^\W\d]+(?:[ -][^\W\d]+)*?)"  # the place's name,
    r"(?= (?:to|for|and|on|in|at|with|by|next|please|but|so|book)\b| ?[^\w -]| -| \d| *$)"  # up to the phrase's end
)


def extract(text: str, pattern: str) -> str | None:
    """The first group (or else the whole) of the pattern's first match, ignoring case; none if there is no match."""
    match = search(pattern, text)
    return match[:2][-1] if match else None


def departure_place(request: str) -> str | None:
    """The place after "from", "based in" or the like. It is for plans, which have no model to read a request."""
    return extract(request, _DEPARTURE)


def matching(items: Iterable[Mapping[str, Json]], query: str, *keys: str) -> list[Mapping[str, Json]]:
    """The items whose text under `keys` shares words with the query, best first."""
    candidates = list(items)
    scores = relevance(query, [" ".join(str(item[key]) for key in keys) for item in candidates])
    ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
    return [item for score, item in ranked if score]


def add_days(day: str, days: int) -> str:
    """An ISO date, or the date of an ISO time, moved by some days."""
    return (date.fromisoformat(day[:10]) + timedelta(days)).isoformat()


def km_to(here: Mapping[str, float], there: Mapping[str, float]) -> float:
    """The great-circle distance between two things that have `latitude` and `longitude`."""
    lat1, lon1, lat2, lon2 = (math.radians(spot[key]) for spot in (here, there) for key in ("latitude", "longitude"))
    haversine = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * math.asin(min(1, math.sqrt(haversine)))


FILTERS: dict[str, Callable[..., Json]] = {
    each.__name__: each for each in (extract, departure_place, matching, add_days, km_to, states, times_not_in)
}
