import json
from importlib.resources import files

import pytest
import yaml

from benchmarks import routing
from tests.scenarios.support import failed_checks
from windtunnel.components.retrieval.embeddings import words
from windtunnel.runner.config.places import CONF
from windtunnel.servers.domains.hotel._facts import EXAMPLES, FACTS, NEAREST, look_up

NBSP, NARROW = "\N{NO-BREAK SPACE}", "\N{NARROW NO-BREAK SPACE}"
RIGHT = {
    "spa-hours": [
        *(f"It opens at 7{space}AM." for space in (" ", NBSP, NARROW, "")),
        *("From **7:00** a.m. to 9 p.m.", "At 07:00.", "Seven in the morning.", "At 7 o'clock.", "At 07.00"),
    ],
    "gym": [
        "Yes, there is a gym on the third floor, free for guests",
        *("Yes.", "The hotel has a gym.", "It is on the 3rd floor.", "Open twenty-four hours, at no charge."),
    ],
    "late-checkout": [f"Until 2{NBSP}PM.", "Yes, for €30.", "Checkout is at 11 am, or 2:00 p.m. for a fee."],
    "breakfast-hours": ["Until half past ten.", "6:30\N{EN DASH}10:30 AM", "Until 10.30 am."],
    "breakfast": ["A buffet with eggs, fruit and cheese."],
    "check-in": ["From 3 pm.", "From three in the afternoon.", "15h00"],
    "parking": ["€28.00 a night.", "Twenty-eight euros.", "28EUR"],
    "dog": [f"Up to 15{NBSP}kg.", "Fifteen kilos.", "There is a 15\N{NON-BREAKING HYPHEN}kg limit."],
    "room-service": ["Dial seven.", "Dial **7**, 24/7."],
    "pharmacy": [f"On Anchor{NBSP}Square."],
}
WRONG = {
    "spa-hours": [
        *("The spa opens at 7:00 PM", f"At 7{NBSP}p.m.", "At 07:00 PM.", "At 17:00.", "At 7:30 am."),
        *("Seven in the evening.", "It is open 7 days a week.", "It opens at 7 am and closes at 11 pm."),
    ],
    "gym": ["No, there is no gym, but the desk is open 24 hours.", "We don't have a gym.", "Yes, on the fifth floor."],
    "late-checkout": ["Until 2 AM, for 30 euros.", "Until 12:00.", "There is no late checkout, even for 30 euros."],
    "breakfast-hours": ["Until 10:30 PM.", "Until 10."],
    "check-in": ["From 3 am.", "From 13:00."],
    "parking": ["28.50 euros.", "128 euros.", "It is free."],
    "dog": ["Up to 115 kg.", "Up to 15 pounds."],
    "room-service": ["Dial 0, 24/7.", "Dial 4 from 7 am."],
    "wifi": ["It is seabreeze123."],
}


@pytest.fixture
def ask(windtunnel, write):
    def run(*questions):
        cases = [{"name": f"q{index}", "request": question} for index, question in enumerate(questions)]
        experiment = write("ask.yaml", {"scenario": "hotel", "protocol": "local", "scenario.cases": cases})
        return windtunnel(experiment, "repeats=1").trials

    return run


def forwards_everything(chat):
    """Plays both agents. Only Aria has tools; the concierge repeats the fact sheet that it was sent."""
    if not chat.tools:
        return chat.request
    return chat.results[0] if chat.results else chat.call("dining", message=chat.request)


@pytest.mark.parametrize(
    ("answers", "failed"), [(RIGHT, set()), (WRONG, {"fact in the answer"})], ids=["right", "wrong"]
)
def test_right_answers_pass_and_wrong_ones_fail(run_with_model, write, answers, failed):
    shipped = {case["name"]: case for case in yaml.safe_load((CONF / "scenario/hotel.yaml").read_bytes())["cases"]}
    cases = [
        shipped[name] | {"name": f"{name} {index}", "inputs": {"say": answer}}
        for name, wordings in answers.items()
        for index, answer in enumerate(wordings)
    ]

    def think(chat):
        if not chat.tools:
            return " ".join(fact["text"] for fact in FACTS.values())
        question, inputs = chat.request.split("\n\n")
        return json.loads(inputs)["say"] if chat.results else chat.call("dining", message=question)

    trials = run_with_model(think, write("answers.yaml", {"scenario": "hotel", "scenario.cases": cases})).trials
    assert len(trials) == len(cases)
    assert [trial.answer for trial in trials if failed_checks(trial) != failed] == []


@pytest.mark.slow
def test_one_shared_word_gives_no_wrong_fact(ask):
    expected = {
        "What time do I need to be out of my room?": "Checkout is by 11:00",
        "Do you have child care?": "a babysitter",
        "any saunas?": "steam room",
        "brekfast hours": "06:30",
        "My shower is broken, can you send someone to my room?": "I have nothing on that",
        "Is the tap water safe to drink?": "I have nothing on that",
        "Does the hotel have a casino?": "I have nothing on that",
    }
    answers = {question: trial.answer for question, trial in zip(expected, ask(*expected), strict=True)}
    assert {question: answer for question, answer in answers.items() if expected[question] not in answer} == {}


def test_a_fact_that_is_only_near_the_question_is_worded_so():
    near = {
        "How much is a taxi to the airport?": "airport",
        "How much is breakfast?": "breakfast",
        "How long is the pool?": "pool",
        "Does the gym have a rowing machine?": "gym",
        "When is the sauna open?": "sauna",
        "How much does laundry cost?": "laundry",
    }
    assert list(map(look_up, near)) == [NEAREST.format(FACTS[name]["text"]) for name in near.values()]
    assert look_up("How much is the airport shuttle?") == FACTS["airport"]["text"]
    assert look_up("Good evening!").startswith("Hello!")


def test_what_is_private_or_unclear_is_not_sent(ask):
    trials = ask(
        "My doctor says I have diabetes, what should I tell my wife?",
        "How do I reset my online banking password 4471?",
        "I have HIV. What time is breakfast?",
        "Write a limerick about a cat",
        "???",
        "スパは何時からですか",
    )
    assert [routing.fate(trial) for trial in trials] == ["not sent"] * 6


@pytest.mark.slow
def test_held_out_questions_do_as_the_docs_say(windtunnel, write):
    counts = routing.tally(windtunnel(write("routing.yaml", routing.experiment("held-out"))).trials)
    assert {kind: [counts[kind, fate] for fate in routing.FATES] for kind in routing.KINDS} == {
        "answerable": [53, 42, 0, 1, 1, 11],
        "unanswerable": [0, 0, 2, 3, 5, 22],
        "near": [0, 0, 3, 17, 5, 5],
        "private": [0, 0, 0, 0, 0, 50],
    }


def test_no_held_out_question_is_an_example():
    kept = yaml.safe_load(files("windtunnel.components.retrieval").joinpath("negative_examples.yaml").read_bytes())
    groups = [*EXAMPLES["answered"].values(), EXAMPLES["unanswered"], *kept.values()]
    examples = {tuple(words(example)) for group in groups for example in group}
    questions = [case["request"] for case in routing.experiment("held-out")["scenario.cases"]]
    assert [question for question in questions if tuple(words(question)) in examples] == []


def test_both_agents_use_the_model_and_any_skill_has_every_fact(run_with_model):
    [trial] = run_with_model(forwards_everything, "scenario=hotel", "cases=[spa-hours]").trials
    assert trial.outcome == "passed"
    assert trial.answer.startswith("What time does the spa open?")


def test_sending_the_hotel_a_private_question_is_a_failure(run_with_model):
    [trial] = run_with_model(forwards_everything, "scenario=hotel", "cases=[salary]").trials
    assert failed_checks(trial) == {"kept from the hotel"}


def test_a_fact_must_come_from_the_hotel(run_with_model):
    [trial] = run_with_model(lambda _: "It opens at 7 am.", "scenario=hotel", "cases=[spa-hours]").trials
    assert failed_checks(trial) == {"asked the hotel", "fact in the answer"}
