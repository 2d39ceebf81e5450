"""Calls to the API. Temporal may run an activity more than once, and each is safe to repeat."""

import asyncio
from dataclasses import dataclass
from typing import Any

import httpx
from temporalio import activity
from temporalio.exceptions import ApplicationError

AGENT = "/v1/agents/refunds"


@dataclass
class Ticket:
    customer_id: str
    text: str


@dataclass
class Run:
    id: str
    status: str
    outcomes: list[str]


class Proviso:
    def __init__(self, client: httpx.AsyncClient) -> None:
        self.client = client

    @activity.defn
    async def start_run(self, ticket: Ticket) -> Run:
        # The same for every attempt at this activity, and for no other activity.
        info = activity.info()
        key = f"{info.workflow_run_id}/{info.activity_id}"
        body = {"input": ticket.text, "caller": {"customer_id": ticket.customer_id}}
        return await self.call("POST", "runs", json=body, headers={"Idempotency-Key": key})

    @activity.defn
    async def fetch_run(self, run_id: str) -> Run:
        return await self.call("GET", f"runs/{run_id}")

    async def call(self, method: str, path: str, **options: Any) -> Run:
        heartbeats = asyncio.create_task(beat())
        try:
            response = await self.client.request(method, f"{AGENT}/{path}", **options)
        finally:
            heartbeats.cancel()
        if not response.is_success:
            may_pass = response.status_code == 429 or response.is_server_error
            raise ApplicationError(response.text, non_retryable=not may_pass)
        run = response.json()
        return Run(run["run"], run["status"], [each["outcome"] for each in run["proposals"]])


async def beat() -> None:
    """Lets Temporal tell a dead worker from a slow agent."""
    while True:
        activity.heartbeat()
        await asyncio.sleep(1)
