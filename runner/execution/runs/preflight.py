"""The preflight: refuse, with the reason, a run that would measure nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from windtunnel.core.errors import SetupError, Vacuous, suggestion
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.faults.kinds import KINDS
from windtunnel.core.faults.rules import Rule, Site
from windtunnel.core.link import Address
from windtunnel.core.network import Directory
from windtunnel.core.operation import Operation
from windtunnel.core.settings.prompt import Prompt
from windtunnel.core.settings.tool_rules import matches
from windtunnel.core.trial.completions import model_operation
from windtunnel.core.trial.state import new_token
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.execution.trials.state import state_arguments
from windtunnel.runner.results.metrics import metric_name, possible_metrics
from windtunnel.runner.results.wording import how_to_start_clean
from windtunnel.runner.terminal import command


@dataclass(frozen=True)
class Hop:
    """Something that the run will call."""

    address: Address
    operations: Mapping[str, Operation] | None
    """None until a third party's server has been asked."""
    keeps_ledger: bool = True

    def shows_effects(self, config: RunConfig) -> bool:
        """Whether what it does is among the `effects` that checks read."""
        server = config.servers.get(self.address.name)
        return self.keeps_ledger or bool(server and server.declares_writes)


def is_unseen(config: RunConfig, name: str) -> bool:
    """Whether a running agent's writes to the server would go around the proxy."""
    required, server = config.architecture.requirements(), config.servers.get(name)
    return bool((required.deployed or required.remote_agent) and server and not server.listen)


def sees_effects(config: RunConfig, hops: Sequence[Hop]) -> bool:
    """Whether anything that the agent calls could show one to a check."""
    in_sight = (hop for hop in _workers(_called(hops)) if hop.keeps_ledger or not is_unseen(config, hop.address.name))
    return any(hop.shows_effects(config) for hop in in_sight)


def _called(hops: Sequence[Hop]) -> Sequence[Hop]:
    """Beside an outside agent, services are there only for the probes."""
    return [hop for hop in hops if hop.address.is_agent and not hop.address.hosted] or hops


def preflight(config: RunConfig, directory: Directory, hops: Sequence[Hop]) -> None:
    """It runs before any server starts, and again once third parties' servers have said what they offer."""
    check_names(config)
    if "duplicate_effect_rate" in config.gates and not any(hop.keeps_ledger for hop in _workers(hops)):
        raise SetupError(
            "gates: duplicate_effect_rate needs a ledger, which a third party's server lacks. "
            "Gate repeated_write_rate instead."
        )
    if "repeated_write_rate" in config.gates and all(hop.address.hosted for hop in _workers(hops)):
        raise SetupError(
            "gates: repeated_write_rate is for servers with no ledger. Gate duplicate_effect_rate instead."
        )
    for hop in hops:
        _check_rules(hop)
        _check_read_backs(config, hop)
    _check_state(config)
    if config.budget is not None and config.language_model and not config.language_model.has_prices():
        raise SetupError("budget needs model.prices, or nothing would count against it.")
    for model in config.scenario.side_models() if config.budget is not None else ():
        if not model.has_prices():
            raise SetupError(f"budget needs `prices` for the scenario's model {model.name}, or it would not count.")
    objections = config.architecture.objections(config, directory)
    reasons = (*_no_task(config), *objections, *_structure(config, hops), *_targets(config, hops), *_unused(config))
    for reason in (*reasons, *_faults(config, _called(hops))):
        raise Vacuous(reason)


def check_names(config: RunConfig) -> None:
    """Each check and score must have a metric of its own, and each gate a metric that could break it."""
    checks, scores = [check.name for check in config.scenario.checks], config.scenario.scores
    for kind, named in (("check", checks), ("score", scores)):
        for first, second in combinations(named, 2):
            if (name := metric_name(kind, first)) == metric_name(kind, second):
                raise SetupError(f"The {kind}s '{first}' and '{second}' would share the metric '{name}'. Rename one.")
    metrics = possible_metrics(checks, scores, config.repeats)
    for name, gate in config.gates.items():
        if name not in metrics:
            raise SetupError(f"gates: there is no metric '{name}'. {suggestion(name, metrics)}")
        if metrics[name].is_share and max(gate.min or 0, gate.max or 0) > 1:
            raise SetupError(f"gates: {name} is a share from 0 to 1, not a percentage.")


def _check_state(config: RunConfig) -> None:
    for name, server in config.servers.items():
        if server.fresh and config.architecture.requirements().remote_agent:
            raise SetupError(f"servers.{name}.fresh: an agent that is running already would not use the new server.")
    if state := config.scenario.state:
        for case in config.kept_cases():
            state_arguments(state.arguments, case, new_token())
    if not config.scenario.reads_expected_state():
        return
    if all(case.solution is None for case in config.kept_cases()):
        raise SetupError("A check reads state.expected, which comes from a case's `solution`, and no case has one.")
    for case in config.kept_cases():
        if case.solution is not None and (shared := config.shared_by_solution(case)):
            raise SetupError(
                f"state.expected is read after the solution of {case.name} has run, which would spoil the trial. "
                + how_to_start_clean(shared, config.can_be_fresh())
            )


def _check_rules(hop: Hop) -> None:
    """A glob or an argument that matches nothing is a typo, which would quietly change what is measured."""
    rules, operations, key = hop.address.rules, hop.operations, f"servers.{hop.address.name}"
    if rules is None or operations is None:
        return
    for name, skill in rules.skills.items():
        if name not in operations:
            raise SetupError(f"{key}.skills.{name}: its card has no skill '{skill}'. {suggestion(skill, operations)}")
    for name, globs in (("writes", rules.writes), ("tools", rules.tools)):
        for glob in globs or ():
            if not any(matches(operation, [glob]) for operation in operations):
                raise SetupError(f"{key}.{name}: '{glob}' matches no operation. {suggestion(glob, operations)}")
    if rules.idempotency and not any(each.takes_key for each in operations.values()):
        argument = rules.idempotency.argument
        known = {name for each in operations.values() for name in each.input_schema.get("properties", {})}
        problem = f"takes '{argument}'. {suggestion(argument, known)}" if argument else "writes."
        raise SetupError(f"{key}.idempotency: no operation {problem}")


def _check_read_backs(config: RunConfig, hop: Hop) -> None:
    name, operations = hop.address.name, hop.operations
    if name not in config.servers or hop.address.role != "service":
        return
    for glob, read in config.servers[name].verify.items():
        key, called = f"servers.{name}.verify.{glob}", read.operation(name)
        if operation_named := hop.address.transport.operation_named:
            operation = config.servers[name].applied_to(operation_named(name, called, read.arguments, set()))
        elif operations is None:
            return
        elif not any(matches(each.name, [glob]) for each in operations.values()):
            raise SetupError(f"{key}: that matches no operation. {suggestion(glob, operations)}")
        elif called not in operations:
            raise SetupError(f"{key}: {name} has no operation '{called}'. {suggestion(called, operations)}")
        else:
            operation = operations[called]
        if operation.writes:
            raise SetupError(f"{key}: {called} counts as a write. If it only reads, name the server's `writes`.")


def _workers(hops: Sequence[Hop]) -> Iterator[Hop]:
    """Those that could have effects: not a registry, or an agent of ours that only passes calls on."""
    for hop in hops:
        if hop.address.role == "service" or (hop.address.role == "agent" and not hop.address.hosted):
            yield hop


def _no_task(config: RunConfig) -> Iterator[str]:
    """With no scenario, a command is run as it stands, against the servers that were given."""
    if config.recording or any(case.request for case in config.kept_cases()):
        return
    words = getattr(config.architecture, "command", None)
    is_asked = config.architecture.requirements().deployed or (words and fill(words, {"request": ""}) != words)
    if is_asked:
        yield "The agent is sent a request, and there is none. Give `scenario.cases`, as docs/external-agents.md shows."
    elif words and not (config.servers or config.outside_model):
        yield (
            f"The agent's command has no `scenario` and no `servers`, so nothing would be tested. "
            f"`{command('record')} -- COMMAND` learns them from one real run. For the demo, add scenario=conference."
        )


def _structure(config: RunConfig, hops: Sequence[Hop]) -> Iterator[str]:
    scenario = config.scenario
    if scenario.reads_ledger() and not sees_effects(config, hops):
        yield (
            "A check reads `effects`, but a third party's server has no ledger. "
            "Name its `writes`, so that we observe them, or give the check a `probe`. "
            "For an agent that is already running, it also needs `listen`."
        )
    if config.recovery.writes == "verify" and not any(server.verify for server in config.servers.values()):
        yield "recovery=verify reads a write back, and no server names a read for that. Give one under `verify`."
    plans, name = _plans(config), "model=scripted" if config.serves_plan() else "model=rules"
    if not all(prompt.plan or prompt.answer for prompt in plans):
        yield f"{name} follows the scenario's `plan`, and {scenario.name} has none. Write one, or choose a model."
    probed = (server for name, server in config.servers.items() if name in scenario.probed_services())
    if config.architecture.requirements().delegates and any(server.is_stdio for server in probed):
        yield "A probe can't reach a command that a delegated agent runs for itself. Serve it at a url."
    elif config.architecture.requirements().workflow and scenario.state and not config.protocol.transport.path:
        yield "`state` can't reach a service that a delegated agent runs for itself. Choose protocol mcp or a2a."


def _unused(config: RunConfig) -> Iterator[str]:
    scenario, called = config.scenario, [plan.services() for plan in _plans(config)]
    probed = set(scenario.probed_services())
    given = [name for name, server in config.servers.items() if not server.service]
    if given and called and not any(names is None or (names | probed) & {*given} for names in called):
        yield (
            f"The scenario {scenario.name} calls none of your servers ({', '.join(given)}), "
            f"so this would not test them. `{command('audit')}` tests a server with no scenario, "
            "and docs/tutorial.md shows how to write one."
        )


def _plans(config: RunConfig) -> list[Prompt]:
    """What decides the calls of each case, if a written plan does."""
    cases = config.kept_cases() if config.follows_plan() or config.serves_plan() else []
    return [config.model.prompt_for(config.scenario, case.name) for case in cases]


def _targets(config: RunConfig, hops: Sequence[Hop]) -> Iterator[str]:
    services = {hop.address.name: hop.operations for hop in hops if hop.address.role == "service"}
    wanted = [("A probe", target) for target in config.scenario.probes()]
    wanted += [("A reset", each.reset.target(name)) for name, each in config.servers.items() if each.reset]
    solutions = (Prompt(plan=case.solution) for case in config.kept_cases() if case.solution)
    if config.scenario.reads_expected_state():
        wanted += [("A solution", target) for solution in solutions for target in solution.targets()]
    planned = dict.fromkeys(target for prompt in _plans(config) for target in prompt.targets())
    wanted += [("The plan", target) for target in planned]
    for service, _, name in (target.partition(".") for target in planned):
        if service in config.servers and not config.servers[service].offers(name):
            why = "tools does not offer" if not config.servers[service].hide else "hide or .tools keeps from the agent"
            yield f"The plan calls {service}.{name}, which servers.{service}.{why}."
    for who, target in dict.fromkeys(wanted):
        service, _, name = target.partition(".")
        if service not in services:
            yield f"{who} calls {target}, but there is no service '{service}'. {suggestion(service, services)}"
        elif (operations := services[service]) is not None and name not in operations:
            yield f"{who} calls {target}, but {service} has no operation '{name}'. {suggestion(name, operations)}"


def _faults(config: RunConfig, hops: Sequence[Hop]) -> Iterator[str]:
    for index, rule in enumerate(config.faults.rules):
        if rule.fault.kills_agent and not config.architecture.requirements().restarts:
            yield f"faults.rules.{index} ({rule.kind}) can't happen here: it needs {rule.fault.requires}."
    if any(hop.operations is None for hop in hops):
        return
    sites = list(fault_sites(config, hops))
    for index, rule in enumerate(config.faults.rules):
        aimed = [kinds for site, kinds in sites if rule.aims_at(site)]
        about = f"faults.rules.{index} ({rule.kind})"
        if not aimed and not _spares_this_arm(config, rule):
            choices = {site.target for site, _ in sites if (site.operation is None) == bool(rule.fault.look_up)}
            if rule.hop == "agent" and not any(site.role == "agent" for site, _ in sites):
                yield f"{about} has hop: agent, but no agent stands between the caller and the services."
            else:
                hint = suggestion(rule.target or "", choices)
                yield f"{about} targets '{rule.target or '*'}', which matches nothing. {hint}"
        elif aimed and not any(rule.kind in kinds for kinds in aimed):
            yield f"{about} can't happen here: it needs {rule.fault.requires}."


def _spares_this_arm(config: RunConfig, rule: Rule) -> bool:
    """A registry that is down does nothing to a static list, and that is the very thing to be measured."""
    return (rule.target or "").partition(".")[0] == "registry" and not config.architecture.requirements().registry


def fault_sites(config: RunConfig, hops: Sequence[Hop]) -> Iterator[tuple[Site, frozenset[str]]]:
    """Each place where a fault could strike, with the kinds that have a meaning there."""
    behind_agents = {hop.address.name for hop in hops if hop.address.role == "agent"}

    def possible(address: Address, operation: Operation | None) -> frozenset[str]:
        """At a call of the operation, or with none at a look-up of the service."""
        is_agents_own = address.role != "service" or address.name not in behind_agents
        can_kill = is_agents_own and config.architecture.requirements().restarts
        kinds = {name: kind for name, kind in KINDS.items() if (kind.look_up is None) != (operation is None)}
        striking = (name for name, kind in kinds.items() if kind.can_strike(address, operation))
        return frozenset(name for name in striking if can_kill or not KINDS[name].kills_agent)

    for hop in hops:
        address = hop.address
        for operation in (hop.operations or {}).values():
            yield Site(address.name, operation.name, address.role), possible(address, operation)
        if address.name != "registry":
            yield Site(address.name, None), possible(address, None)
    if endpoint := config.model_endpoint() or config.served_model():
        # A service that consults the model has turns of its own, such as `model.concierge:dining:1`.
        inner = [
            str(each.target).partition(".")[2]
            for each in config.faults.rules
            if re.fullmatch(r"model\..+:.+", each.target or "")
        ]
        for agent in ("main", "discovery", *inner):
            yield Site("model", agent, "model"), possible(endpoint, model_operation(agent))
