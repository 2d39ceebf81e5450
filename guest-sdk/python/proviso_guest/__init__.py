"""Write a Proviso agent in Python.

An agent is `def run(host: Host, request: Request) -> str` in agent.py. It reads through the host,
proposes, and answers in text. Money is `decimal.Decimal`.
"""

from .host import Host, HostError, Imports, Level, Proposal, Proposed, Request, Turn
from .outcome import Check, Outcome, Report, Review
from .tools import Tool, tools

__all__ = [
    "Check",
    "Host",
    "HostError",
    "Imports",
    "Level",
    "Outcome",
    "Proposal",
    "Proposed",
    "Report",
    "Request",
    "Review",
    "Tool",
    "Turn",
    "tools",
]
