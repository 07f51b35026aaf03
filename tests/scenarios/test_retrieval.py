from dataclasses import replace

import pytest

from windtunnel.components.retrieval.keywords import relevance
from windtunnel.components.retrieval.routing import route
from windtunnel.core.operation import Operation
from windtunnel.servers.domains.hotel import concierge

HOTEL = [replace(handler.operation, service="hotel") for handler in concierge.service.handlers.values()]


def skill(agent, description, *tags, name="ask"):
    return Operation(agent, name, description, HOTEL[0].input_schema, tags=tags)


MUSEUM = skill("museum", "Opening hours, tickets and exhibitions of the Maritime Museum.", "hours", "open", "museum")


def agents(skills):
    return {each.service for each in skills if each}


@pytest.mark.parametrize(
    ("question", "sure", "plausible"),
    [
        ("What time does the spa open?", {"hotel"}, {"hotel"}),
        ("What time does the museum open?", {"museum"}, {"museum"}),
        ("What time do you open?", set(), {"hotel", "museum"}),
        ("Who wrote Hamlet?", set(), set()),
    ],
)
def test_two_agents_are_told_apart(question, sure, plausible):
    found = route(question, [MUSEUM, *HOTEL])
    assert (agents([found.sure]), agents(found.plausible)) == (sure, plausible)


def test_the_only_agent_does_not_get_a_question_for_another():
    assert not route("What time does the spa open?", [MUSEUM]).sure
    assert route("Do you have any exhibitions?", [MUSEUM]).sure


def test_an_agent_that_copies_anothers_card_makes_both_unsure():
    found = route("What time does the museum open?", [MUSEUM, replace(MUSEUM, service="copy")])
    assert (found.sure, agents(found.plausible)) == (None, {"museum", "copy"})


@pytest.mark.slow
def test_a_huge_card_is_cut_and_crowds_out_nobody():
    huge = [skill("huge", "", *(f"tag{n}" for n in range(200)), name=f"s{index}") for index in range(200)]
    assert route("What time does the museum open?", [*huge, MUSEUM]).sure is MUSEUM


@pytest.mark.parametrize(
    ("query", "text", "related"),
    [
        ("swimming", "swim", True),
        ("classes", "class", True),
        ("Wi-Fi", "wifi", True),
        ("checking in", "check-in", True),
        ("spa", "spa-booking", True),
        ("check my spelling", "check-in", False),
        ("what is there", "there is a gym", False),
    ],
)
def test_keywords_know_endings_and_compounds(query, text, related):
    assert (relevance(query, [text]) != [0]) == related
