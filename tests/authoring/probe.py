"""Stands in for agent.py: tries the SDK if the input asks, and is otherwise the refund agent."""

import json
import random
import time
from decimal import Decimal

import refund
from proviso_guest import Host, HostError, Outcome, Request


def run(host: Host, request: Request) -> str:
    if request.input == "fail":
        return fail()
    return probe(host, request) if request.input == "probe" else refund.run(host, request)


def fail() -> str:
    raise ValueError("the probe was told to fail")


def probe(host: Host, request: Request) -> str:
    print("printed", end="")
    host.log("warn", "logged")
    try:
        code = host.query("missing")
    except HostError as error:
        code = error.code
    rows = host.query("totals", {"big": 2**53 + 1}, ["total"])
    held = host.propose("note", {"amount": Decimal("0.1") + Decimal("0.2")})
    newer = Outcome.from_json({"id": "x", "outcome": "escrowed"})
    report = host.report("audit")
    seen = {
        "refused": code,
        "big": str(rows[0]["big"]),
        "arithmetic": str((rows[0]["total"] - Decimal("50.05")) * 3),
        "held": [held.kind, held.applied, str(host.outcome(held.id))],
        "newer": [newer.kind, newer.applied, str(newer)],
        "report": [report.passed, report.checks[0].reason],
        "chat": host.chat({"messages": [{"role": "user", "content": "Hello"}]})["content"],
        "actions": [action["name"] for action in host.catalog()["actions"]],
        "history": [turn.input for turn in request.history],
        "caller": request.caller,
        "seconds": int(time.time()),
        "random": random.random(),
    }
    return json.dumps(seen)
