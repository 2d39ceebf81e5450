"""asyncio and thread pools, where there is one thread and no socket."""

import time
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Sleeper:
    """In the place of a selector. Only a timer can wake a task."""

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("it waits for something that no task or timer is left to finish")
        if timeout > 0:
            time.sleep(timeout)
        return []


def install_loop(asyncio: ModuleType) -> None:
    base: Any = asyncio.BaseEventLoop

    class Loop(base):  # type: ignore[misc]
        _selector = _Sleeper()

        def _process_events(self, events: list[object]) -> None:
            pass

        def _write_to_self(self) -> None:
            pass

        async def shutdown_default_executor(self, timeout: float | None = None) -> None:
            """It would start a thread to wait for the others."""

    asyncio.events._get_event_loop_policy()._loop_factory = Loop


def run_inline(thread: ModuleType) -> None:
    """Has a `ThreadPoolExecutor` do each job as it is submitted."""

    def submit(_pool: object, job: Callable[..., object], /, *args: object, **named: object) -> Any:
        future = thread._base.Future()
        try:
            future.set_result(job(*args, **named))
        except Exception as error:  # noqa: BLE001 - it is the future's to raise
            future.set_exception(error)
        return future

    thread.ThreadPoolExecutor.submit = submit
