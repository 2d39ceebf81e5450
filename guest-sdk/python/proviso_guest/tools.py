"""The catalog as tools for a model. `libraries` has them in the forms that libraries take."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from .host import Args, Host, HostError, write
from .outcome import Outcome


@dataclass(frozen=True)
class Tool:
    """`parameters` is a JSON Schema. `use` reads or proposes, and raises if a read is refused."""

    name: str
    description: str
    parameters: dict[str, Any]
    use: Callable[[Args], object]

    def call(self, args: Args) -> str:
        """As `use`, but gives JSON for the model. A refusal is in that too."""
        try:
            return write(self.use(args))
        except HostError as error:
            return write({"error": str(error)})


def tools(host: Host) -> list[Tool]:
    """A query or a report that shares a name with an earlier tool has its kind before its name."""
    uses: dict[str, Callable[[str, Args], object]] = {
        "actions": lambda name, args: _told(host.propose(name, args)),
        "queries": host.query,
        "reports": lambda name, args: asdict(host.report(name, args)),
    }
    catalog, found = host.catalog(), dict[str, Tool]()
    for kind, use in uses.items():
        for entry in catalog[kind]:
            name = entry["name"]
            # With `_`, since a model that writes code calls a tool by its name.
            alias = f"{kind}_{name:.56}" if name in found else name
            found[alias] = Tool(alias, entry["about"], entry["args"], partial(use, name))
    return list(found.values())


def _told(outcome: Outcome) -> dict[str, object]:
    if outcome.applied:
        return {"outcome": "applied", "result": outcome.result}
    if outcome.kind in ("rejected", "failed"):
        return {"outcome": outcome.kind, "reason": outcome.reason}
    return {"outcome": str(outcome)}
