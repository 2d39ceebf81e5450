"""What an agent is given: a request, and a host to read from and propose to."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, Literal, Protocol, Self

from .outcome import Outcome, Report

Level = Literal["debug", "info", "warn", "error"]
Args = Mapping[str, object]


@dataclass(frozen=True)
class Proposed:
    """A proposal of an earlier turn, and what has become of it. Decimals in `args` are strings."""

    action: str
    args: Any
    outcome: Outcome


@dataclass(frozen=True)
class Turn:
    """An earlier run of the same session. With no `output` it failed, and may still have paid."""

    input: str
    output: str | None
    proposals: list[Proposed] = field(default_factory=list)

    @classmethod
    def from_json(cls, told: dict[str, Any]) -> Self:
        proposals = [
            Proposed(one["action"], one["args"], Outcome.from_json(one))
            for one in told.get("proposals", [])
        ]
        return cls(told["input"], told.get("output"), proposals)


@dataclass(frozen=True)
class Proposal:
    """What a reviewer is asked about. The agent wrote `args`, whose decimals are strings."""

    action: str
    args: dict[str, Any]
    id: str = ""
    about: str | None = None

    @classmethod
    def parse(cls, request: str) -> Self:
        told = read(request)["proposal"]
        return cls(told["action"], told["args"], told["id"], told.get("about"))


@dataclass(frozen=True)
class Request:
    """The user's text, the fields of `[caller]`, `[agent.config]`, the time and the history."""

    input: str
    caller: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    now: str = ""
    history: list[Turn] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> Self:
        told = read(text)
        history = [Turn.from_json(turn) for turn in told.get("history", [])]
        return cls(told["input"], told["caller"], told["config"], told["now"], history)


class HostError(Exception):
    """A refused read. `code` is `unknown`, `schema`, `denied`, `failed`, or a later host's."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Imports(Protocol):
    """The WIT's functions, which take and give JSON text. A test can stand in for them."""

    def call(self, function: str, *args: str) -> str: ...


class Host:
    """All that an agent can reach. A read that is refused raises `HostError`."""

    def __init__(self, imports: Imports) -> None:
        self._call = imports.call

    def query(self, name: str, args: Args | None = None, decimals: Iterable[str] = ()) -> Any:
        """A row or None, or a list of rows. The columns in `decimals` become `Decimal`."""
        found = read(self._call("query", name, write(dict(args or {}))))
        for column in decimals:
            for row in found if isinstance(found, list) else [found]:
                if row is not None and row[column] is not None:
                    row[column] = Decimal(row[column])
        return found

    def catalog(self) -> Any:
        """The queries, reports and actions that are granted, with JSON Schemas of their args."""
        # A schema goes on to the model, where a number has to stay a number.
        return json.loads(self._call("catalog"))

    def outcome(self, proposal_id: str) -> Outcome:
        """What has become of an earlier proposal for this caller."""
        return Outcome.from_json(read(self._call("outcome", proposal_id)))

    def report(self, name: str, args: Args | None = None) -> Report:
        """Has the host compute one of the manifest's reports."""
        return Report.from_json(read(self._call("report", name, write(dict(args or {})))))

    def chat(self, request: Args) -> Any:
        """Asks the manifest's model. wit/agent.wit gives the shapes of the request and reply."""
        return read(self._call("chat", write(dict(request))))

    def log(self, level: Level, text: str) -> None:
        """Writes to the run's log, as `print` does."""
        self._call("log", level, text)

    def propose(self, action: str, args: Args | None = None) -> Outcome:
        """Asks the gate to perform an action. A refusal is an outcome, and not an exception."""
        return Outcome.from_json(read(self._call("propose", action, write(dict(args or {})))))


def read(text: str) -> Any:
    return json.loads(text, parse_float=Decimal)


def write(value: object) -> str:
    return json.dumps(value, default=_as_text, allow_nan=False)


def _as_text(value: object) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} cannot be sent to the host")
