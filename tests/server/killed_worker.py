"""Runs examples/temporal, and kills its worker between a run's commit and its answer."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx
from temporalio.client import Client
from temporalio.service import RPCError

PROVISO = os.environ["PROVISO_URL"]


@contextmanager
def process(*command: str, **env: str) -> Iterator[None]:
    """Kills it, with no warning, at the end of the block."""
    with subprocess.Popen(command, env=os.environ | env) as child:
        try:
            yield
        finally:
            child.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


async def connect(address: str) -> Client:
    while True:
        with suppress(RuntimeError, RPCError):
            client = await Client.connect(address)
            await client.count_workflows()
            return client
        await asyncio.sleep(0.2)


async def losing_proxy(answered: asyncio.Event) -> asyncio.Server:
    """Passes requests on to Proviso, and keeps the answers."""

    async def relay(worker: asyncio.StreamReader, _: asyncio.StreamWriter) -> None:
        answer, proviso = await asyncio.open_connection("127.0.0.1", urlsplit(PROVISO).port)
        watcher = asyncio.create_task(answer.read(1))
        watcher.add_done_callback(lambda _: answered.set())
        while sent := await worker.read(4096):
            proviso.write(sent)

    return await asyncio.start_server(relay, "127.0.0.1", 0)


async def scenario(address: str) -> None:
    temporal, answered = await connect(address), asyncio.Event()
    ticket = {"customer_id": "C-1", "text": "Refund A-1001, 20\nRefund A-1002"}
    flow = await temporal.start_workflow("Support", ticket, id="ticket", task_queue="support")

    proxy = await losing_proxy(answered)
    lossy = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    with process(sys.executable, "worker.py", TEMPORAL_ADDRESS=address, PROVISO_URL=lossy):
        await answered.wait()

    with process(sys.executable, "worker.py", TEMPORAL_ADDRESS=address):
        async for event in flow.fetch_history_events(wait_new_event=True):
            if event.HasField("timer_started_event_attributes"):
                break
        else:
            raise AssertionError("the workflow did not wait for the hold")
        assert any(
            event.activity_task_started_event_attributes.attempt > 1
            for event in (await flow.fetch_history()).events
        )

        holds = f"{PROVISO}/v1/agents/refunds/holds"
        staff = {"Authorization": f"Bearer {os.environ['STAFF_TOKEN']}"}
        async with httpx.AsyncClient(headers=staff, timeout=None) as client:
            [hold] = (await client.get(holds)).json()["items"]
            (await client.post(f"{holds}/{hold['id']}/approve")).raise_for_status()
        result = await flow.result()
    assert (result["status"], result["outcomes"]) == ("ok", ["applied", "applied"]), result


if __name__ == "__main__":
    port = free_port()
    with process(
        os.environ["TEMPORAL"],
        *f"server start-dev --headless --ip 127.0.0.1 --port {port} --log-level error".split(),
        "--dynamic-config-value=frontend.enableServerVersionCheck=false",
    ):
        asyncio.run(asyncio.wait_for(scenario(f"127.0.0.1:{port}"), 300))
