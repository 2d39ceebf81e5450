"""Serves the `support` task queue. It needs a token with the role `run` in PROVISO_TOKEN."""

import asyncio
import os

import httpx
from activities import Proviso
from support_workflow import Support
from temporalio.client import Client
from temporalio.worker import Worker


async def main() -> None:
    temporal = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    async with httpx.AsyncClient(
        base_url=os.environ.get("PROVISO_URL", "http://127.0.0.1:8640"),
        headers={"Authorization": f"Bearer {os.environ['PROVISO_TOKEN']}"},
        timeout=None,  # The activity's time-out applies.
    ) as client:
        proviso = Proviso(client)
        await Worker(
            temporal,
            task_queue="support",
            workflows=[Support],
            activities=[proviso.start_run, proviso.fetch_run],
        ).run()


if __name__ == "__main__":
    asyncio.run(main())
