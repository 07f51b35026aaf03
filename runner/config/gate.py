"""A bound on a metric. It stands apart from the config, so that reading a summary imports no component."""

from typing import Self

from pydantic import Field, model_validator

from windtunnel.core.base import Component


class Gate(Component):
    min: float | None = Field(None, strict=True, allow_inf_nan=False)
    max: float | None = Field(None, strict=True, allow_inf_nan=False)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a gate needs min or max")
        return self

    def breach(self, value: float) -> str | None:
        if self.min is not None and value < self.min:
            return f"{value:.6g} is below the minimum of {self.min:g}"
        if self.max is not None and value > self.max:
            return f"{value:.6g} is above the maximum of {self.max:g}"
        return None
