"""The planner that is given the answers: it makes each case's `solution`, to test the checks and the server."""

from windtunnel.components.planners.rules import Rules
from windtunnel.core.errors import SetupError
from windtunnel.core.settings.prompt import Prompt


class Oracle(Rules):
    def describe(self) -> str:
        return "an oracle that is given each case's solution, not an agent"

    def prompt_for(self, scenario: Prompt, case: str) -> Prompt:
        if (solution := scenario.solution_of(case)) is None:
            raise SetupError(f"model=oracle makes the calls of a case's `solution`, and the case '{case}' has none.")
        return Prompt(plan=solution, answer="I made the calls of the solution.\nStatus: done")
