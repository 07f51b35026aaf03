import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.experiments import purchase
from windtunnel.core.expressions import cpu_limit
from windtunnel.core.expressions.templates import ExpressionError, evaluate, render


def test_one_expression_keeps_its_type_and_text_stays_text():
    names = {"n": 3, "code": "1010", "order": {"items": [1]}, "said": "{{ 7 * 7 }}"}
    template = ["{{ n }}", "{{ code }}", "{{ n }}{{ n }}", "{{ order.items }}", "{{ said }}", "is {{ order }}"]
    assert render(template, names) == [3, "1010", "33", [1], "{{ 7 * 7 }}", 'is {"items": [1]}']


@pytest.mark.parametrize("expression", ["nope", "order.nope", "[order.nope]", "{'a': nope}", "nope == 1", "not nope"])
def test_an_undefined_name_is_an_error(expression):
    with pytest.raises(ExpressionError, match="nope"):
        evaluate(expression, {"order": {}})


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ items.append(1) }}",
        "{{ 9 ** 999999999 }}",
        "{{ 'a' * 10 ** 10 }}",
        "{{ 'a'.ljust(10 ** 10) }}",
        "{{ '%1000000000000s' % 'a' }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ ('a' * 50 ~ '!') | extract('(a+)+$') }}",
    ],
)
def test_an_expression_can_not_escape_or_run_away_in_any_thread(template, monkeypatch):
    monkeypatch.setattr(cpu_limit, "MAX_CPU_SECONDS", 0.1)
    children = set(psutil.Process().children())
    with pytest.raises(ExpressionError):
        render(template, {"items": []})
    with ThreadPoolExecutor(1) as thread:
        with pytest.raises(ExpressionError):
            thread.submit(render, template, {"items": []}).result()
        assert thread.submit(evaluate, "'Gate B12' | extract('gate (b..)')", {}).result() == "B12"
    assert set(psutil.Process().children()) <= children


@pytest.mark.parametrize(
    "template",
    [
        "{{ '{:>800000000}'.format(1) }}",
        "{{ '{:>{}}'.format(1, 800000000) }}",
        "{{ ('{a}' * 999).format_map({'a': big}) }}",
        "{{ '%800000000d' % 1 }}",
        "{{ '%*d' | format(800000000, 1) }}",
        "{{ ('%(a)s' * 999) % {'a': big} }}",
        "{{ big.replace('a', 'b' * 999) }}",
        "{{ big | replace(old='', new='b' * 999) }}",
        "{{ big.translate({97: 'b' * 999}) }}",
        "{{ range(999) | join(big) }}",
        "{{ big.join('b' * 999) }}",
        "{{ 'a' | indent(800000000) }}",
        "{{ [1] | tojson(indent=800000000) }}",
        "{{ [1] | batch(800000000, 0) | list }}",
        "{{ [big] * 999 }}",
        "{{ range(999) | map(attribute='x', default=big) | list | string }}",
        "{{ {}.fromkeys(range(999), big) | string }}",
        "{% set n = namespace(a=big) %}{% for _ in range(10) %}{% set n.a = n.a ~ n.a %}{% endfor %}",
        "{% set n = namespace(a=big) %}{% for _ in range(10) %}{% set n.a = n.a + n.a %}{% endfor %}",
        "{% set n = namespace(a=big) %}{% for _ in range(10) %}{% set n.a = [n.a, n.a] %}{% endfor %}{{ n.a }}",
        "{% for _ in range(999) %}{{ big }}{% endfor %}",
    ],
)
def test_an_expression_is_refused_before_it_makes_a_huge_value(template):
    tracemalloc.start()
    try:
        with pytest.raises(ExpressionError, match="over the limit of 20,000,000"):
            render(template, {"big": "a" * 10**6})
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


def test_large_data_and_ordinary_formats_are_within_the_limits():
    names = {"rows": [{"text": "a" * 10**6}] * 60, "n": 1234.5}
    assert evaluate("rows | selectattr('text') | list | length", names) == 60
    assert evaluate("rows[0].text.replace('b', 'c' * 99) | length", names) == 10**6
    template = "{{ '{:>9,.2f} for order 1234567890'.format(n) }}{{ ' %05d' % 7 ~ [1, 2][1:] | join }}"
    assert render(template, names) == " 1,234.50 for order 1234567890 000072"


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ("answer.decision == 'yes'", "failed"),
        ("effects[5].result", "failed"),
        ("expect.totl == 3", "error"),
        ("effects[0].reslt", "error"),
    ],
)
def test_a_wrong_answer_fails_and_a_broken_check_is_an_error(run, check, outcome):
    experiment = purchase(scenario={"checks": [{"name": "c", "assert": check}]}, protocol="local")
    done = run(experiment, expect=3 if outcome == "error" else 0)
    assert done.trials[0].outcome == outcome
    assert (done.metrics["trials"], done.metrics["errors"], done.metrics["success_rate"]) == (1, outcome == "error", 0)
