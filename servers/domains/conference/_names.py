"""Telling which conference or place a text names."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date
from functools import lru_cache

from windtunnel.components.retrieval.keywords import relevance
from windtunnel.core.service import Refusal
from windtunnel.servers.domains.conference._models import MAX_RESULTS, Conference, Listing, Listings, Match, Matches

_WORD = re.compile(r"[^\W\d_]+|\d+")
_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
_SHORT_YEAR = re.compile(
    r"""
    (?<=[^\W\d_])                                       # after a name,
    (?: (?:[-\u2010-\u2013] | \s?['\u2018\u2019])? (\d\d)  # joined to it: SC25, AAAI-26, CHI '26
      | \s ([23]\d) (?! \s* (?:[-\u2013/.:] | to) \s* \d   # or apart from it, unless it is a day: 25-29, 25 Oct
                     | \.? \s (?:of\s)? (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) )
    ) \b
    """,
    re.VERBOSE | re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def _phrase(text: str) -> str:
    """The words without case, accents or punctuation, each between spaces."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return f" {' '.join(_WORD.findall(letters.casefold()))} "


def mention(text: str, *names: str) -> int:
    """The length of the longest of the names that the text holds word for word, or 0."""
    return max((len(name) for name in names if _phrase(name) in _phrase(text)), default=0)


def _years(text: str, names: Sequence[str]) -> list[str]:
    """The years that a text asks for. Two digits count only straight after one of the conference's names."""
    endings = tuple(map(_phrase, names))
    short = (each for each in _SHORT_YEAR.finditer(text) if _phrase(text[: each.start()]).endswith(endings))
    return [f"20{each[1] or each[2]}" for each in short] or _YEAR.findall(text)


class Calendar:
    """The editions of conferences that have yet to begin."""

    def __init__(self, conferences: Sequence[Conference], today: date, source: str) -> None:
        self._source = source
        upcoming = (each for each in conferences if each.start_date > today)
        self._editions = sorted(upcoming, key=lambda each: each.start_date)
        self._texts = [" ".join((each.name, each.title, *each.aliases, each.address)) for each in self._editions]

    def listings(self, limit: int = 100) -> Listings:
        return Listings(conferences=[Listing(**vars(each)) for each in self._editions[:limit]], source=self._source)

    def search(self, query: str) -> Matches:
        named = self._named(query)
        scored = zip(relevance(query, self._texts), self._editions, strict=True)
        similar = [each for score, each in sorted(scored, key=lambda pair: -pair[0]) if score and each not in named]
        best = [*named, *similar][:MAX_RESULTS]
        matches = [Match(**vars(each), named=rank < len(named)) for rank, each in enumerate(best)]
        return Matches(conferences=matches, source=self._source)

    def details(self, name: str) -> Conference:
        if named := self._named(name):
            return named[0]
        raise Refusal(f"No upcoming conference is called '{name}'. Try search_conferences.")

    def _named(self, text: str) -> list[Conference]:
        """Best first. Capitals count, because an acronym such as FAST or DATE is also a plain word."""
        ranked = [
            ((each.acronym in text or length > len(each.acronym), length), each)
            for each in self._editions
            for names in [(each.acronym, each.title, *each.aliases)]
            if (length := mention(text, *names)) and (not (years := _years(text, names)) or mention(each.name, *years))
        ]
        return [each for _, each in sorted(ranked, key=lambda pair: pair[0], reverse=True)]
