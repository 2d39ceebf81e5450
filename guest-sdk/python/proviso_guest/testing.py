"""A stand-in for the host, so that a unit test can run an agent with no Wasm and no database.

It tests the agent's own logic. To test the policy, use `proviso test`.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from .host import Host, HostError, read, write

Answer = Callable[[Any], Any]


def applied(result: object = None) -> dict[str, object]:
    return {"outcome": "applied", "result": result}


def rejected(reason: str) -> dict[str, object]:
    return {"outcome": "rejected", "stage": "check", "reason": reason}


def held() -> dict[str, object]:
    return {"outcome": "held"}


class FakeHost(Host):
    """Answers from functions of the args, by name. It refuses anything else as the real one would.

    An action's function gives `applied`, `rejected` or `held`. `proposals` has the action and the
    args of each proposal so far, and `logs` each level and line.
    """

    def __init__(
        self,
        queries: Mapping[str, Answer] | None = None,
        reports: Mapping[str, Answer] | None = None,
        actions: Mapping[str, Answer] | None = None,
        chat: Answer | None = None,
    ) -> None:
        self.proposals: list[tuple[str, Any]] = []
        self.logs: list[tuple[str, str]] = []
        self._named = {"queries": queries or {}, "reports": reports or {}, "actions": actions or {}}
        self._chat = chat
        self._outcomes: dict[str, object] = {}
        super().__init__(self)

    def call(self, function: str, *args: str) -> str:
        return write(getattr(self, f"_on_{function}")(*args))

    def _on_query(self, name: str, args: str) -> object:
        return _find("query", self._named["queries"], name)(read(args))

    def _on_report(self, name: str, args: str) -> object:
        return _find("report", self._named["reports"], name)(read(args))

    def _on_outcome(self, proposal_id: str) -> object:
        return _find("proposal", self._outcomes, proposal_id)

    def _on_catalog(self) -> object:
        return {
            kind: [{"name": name, "about": "", "args": {"type": "object"}} for name in named]
            for kind, named in self._named.items()
        }

    def _on_chat(self, request: str) -> object:
        if self._chat is None:
            raise HostError("denied", "the manifest grants no model")
        said = self._chat(json.loads(request))
        end = "tool_calls" if said.get("tool_calls") else "stop"
        usage = {"input": 0, "output": 0}
        return {"content": None, "tool_calls": [], "finish_reason": end, "usage": usage, **said}

    def _on_log(self, level: str, text: str) -> None:
        self.logs.append((level, text))

    def _on_propose(self, action: str, args: str) -> object:
        self.proposals.append((action, read(args)))
        proposal_id = f"test.{len(self.proposals)}"
        if decide := self._named["actions"].get(action):
            told = decide(read(args))
        else:
            told = {**rejected(f"`{action}` is not an allowed action"), "stage": "allowlist"}
        return self._outcomes.setdefault(proposal_id, {**told, "id": proposal_id})


def _find(kind: str, named: Mapping[str, Any], name: str) -> Any:
    if name not in named:
        raise HostError("unknown", f"there is no {kind} `{name}`")
    return named[name]
