"""The glue between agent.py and its WIT world. `proviso build` makes it the component's entry."""

# mypy: disable-error-code="import-not-found"
# componentize-py supplies the first module.

from proviso_wit.imports import gate

from ._engine import guest
from .host import Request

_run = guest.load("agent", "run", propose=gate.propose)


class ProvisoWit:
    def run(self, request: str) -> str:
        return guest.explained(str, lambda: _run(Request.parse(request)))
