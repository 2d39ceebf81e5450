"""Has httpx, and so OpenAI's client, ask the host's model."""

from types import ModuleType
from typing import Any

from ..completions import answer
from ..host import Host


def connect(httpx: ModuleType, host: Host) -> None:
    def handle(_transport: object, request: Any) -> Any:
        status, kind, body = answer(host, request.method, str(request.url), request.read())
        return httpx.Response(status, headers={"content-type": kind}, content=body)

    async def handle_async(transport: object, request: Any) -> Any:
        await request.aread()
        return handle(transport, request)

    def do_nothing(*_args: object, **_named: object) -> None:
        """There is no pool of connections to open or to close."""

    async def do_nothing_async(*_args: object) -> None:
        pass

    sync, later = httpx.HTTPTransport, httpx.AsyncHTTPTransport
    sync.handle_request, later.handle_async_request = handle, handle_async
    sync.__init__ = later.__init__ = sync.__enter__ = sync.__exit__ = sync.close = do_nothing
    later.__aenter__ = later.__aexit__ = later.aclose = do_nothing_async
