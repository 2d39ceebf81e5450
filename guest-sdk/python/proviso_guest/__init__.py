"""Write a Proviso agent in Python.

An agent is `def run(host: Host, request: Request) -> str` in agent.py. It reads through the host,
proposes, and answers in text. Money is `decimal.Decimal`.
"""

from .host import Host, HostError, Imports, Level, Request, Turn
from .outcome import Check, Outcome, Report

__all__ = [
    "Check",
    "Host",
    "HostError",
    "Imports",
    "Level",
    "Outcome",
    "Report",
    "Request",
    "Turn",
]
