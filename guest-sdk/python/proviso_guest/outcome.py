"""What the gate and the reports answer."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

Kind = Literal["applied", "rejected", "held", "duplicate", "staged", "pending", "failed", "unknown"]

_WORDS = {
    "applied": "done",
    "held": "waiting for approval",
    "duplicate": "asked for before, and not yet done",
    "staged": "staged, and not yet done",
    "pending": "sent, and not yet confirmed",
}


@dataclass(frozen=True)
class Check:
    """What one check found. Only a report gives its `rule` and its `figures`."""

    id: str
    status: str
    reason: str | None
    rule: str | None
    figures: dict[str, Any]

    @classmethod
    def from_json(cls, told: dict[str, Any]) -> Self:
        figures = told.get("figures", {})
        return cls(told["id"], told["status"], told.get("reason"), told.get("rule"), figures)


@dataclass(frozen=True)
class Report:
    """The verdicts of a report. It has `passed` if nothing in it blocks."""

    passed: bool
    checks: list[Check]

    @classmethod
    def from_json(cls, told: dict[str, Any]) -> Self:
        return cls(told["passed"], [Check.from_json(check) for check in told["checks"]])

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class Outcome:
    """What happened to a proposal. It is true only if this proposal was carried out.

    An outcome that is newer than this SDK has the kind `unknown`, and is not applied. For a
    `duplicate`, `first` and `result` are the outcome and the result of the first proposal. One
    that is `held` `awaits` the `caller` or an `approver`.
    """

    id: str
    kind: Kind
    stage: str | None
    reason: str | None
    result: Any
    first: str | None
    checks: list[Check]
    awaits: str | None = None

    @classmethod
    def from_json(cls, told: dict[str, Any]) -> Self:
        known = told["outcome"] in get_args(Kind)
        return cls(
            id=told.get("id", ""),
            kind=told["outcome"] if known else "unknown",
            stage=told.get("stage"),
            reason=told.get("reason", None if known else told["outcome"]),
            result=told.get("result"),
            first=(told.get("first") or {}).get("outcome"),
            checks=[Check.from_json(check) for check in told.get("checks", [])],
            awaits=told.get("awaits"),
        )

    @property
    def applied(self) -> bool:
        return self.kind == "applied"

    def __bool__(self) -> bool:
        return self.applied

    def __str__(self) -> str:
        """A few words that can end a sentence to the user."""
        if self.kind == "duplicate" and self.first == "applied":
            return "done before"
        if self.kind == "duplicate" and self.first == "failed":
            return "tried before, and failed"
        if self.awaits == "caller":
            return "waiting for the user to confirm it"
        return _WORDS.get(self.kind) or self.reason or self.kind


@dataclass(frozen=True)
class Review:
    """A reviewer's answer, as in `Review("hold", "it is large")`. The agent is told the reason."""

    answer: Literal["pass", "hold", "reject"]
    reason: str | None = None
