"""The glue between reviewer.py and its WIT world. `proviso build --reviewer` makes it the entry."""

import json
from dataclasses import asdict

from ._engine import guest
from .host import Proposal, Request
from .outcome import Review


def _refuse(_action: str, _args: str) -> str:
    reason = "a reviewer cannot propose"
    return json.dumps({"outcome": "rejected", "stage": "allowlist", "reason": reason})


_review = guest.load("reviewer", "review", propose=_refuse)


class ProvisoWit:
    def review(self, request: str) -> str:
        said = guest.explained(
            Review, lambda: _review(Request.parse(request), Proposal.parse(request))
        )
        return json.dumps(asdict(said))
