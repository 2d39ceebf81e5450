"""Loading a guest while it is built, and explaining its failures while it runs."""

# mypy: disable-error-code="import-not-found"
# componentize-py supplies the first two of these modules.

import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Coroutine
from importlib import import_module
from typing import TypeVar

from componentize_py_types import Err
from proviso_wit.imports import log, model, records, verdicts

from ..host import Host, HostError
from . import archive, hooks, http, stand_ins, threads

T = TypeVar("T")

_ENVIRONMENT = {
    # OpenAI's client refuses to start with no key. The real one stays with the host.
    "OPENAI_API_KEY": "none",
    # The secrets of a .env file would become part of the component.
    "PYTHON_DOTENV_DISABLED": "1",
}


class _Wit:
    def __init__(self, propose: Callable[[str, str], str]) -> None:
        self._functions: dict[str, Callable[..., str]] = {
            "query": records.query,
            "catalog": records.catalog,
            "outcome": records.outcome,
            "report": verdicts.report,
            "chat": model.chat,
            "log": lambda level, text: log.write(log.Level[level.upper()], text),
            "propose": propose,
        }

    def call(self, function: str, *args: str) -> str:
        try:
            return self._functions[function](*args)
        except Err as error:
            refusal = json.loads(error.value)
        raise HostError(refusal["code"], refusal["message"])


def load(module: str, function: str, propose: Callable[[str, str], str]) -> Callable[..., object]:
    """Imports the guest, and gives its function with the host as its first argument."""
    host = Host(_Wit(propose))
    os.environ.update(_ENVIRONMENT)
    hooks.after("asyncio", threads.install_loop)
    hooks.after("concurrent.futures.thread", threads.run_inline)
    for name in ("httpx", "httpx2"):
        hooks.after(name, lambda library: http.connect(library, host))
    stand_ins.install()

    entry = getattr(import_module(module), function)
    archive.install()

    def call(*args: object) -> object:
        # A run starts with an empty one.
        os.environ.update(_ENVIRONMENT)
        output = entry(host, *args)
        return import_module("asyncio").run(output) if isinstance(output, Coroutine) else output

    return call


def explained(kind: type[T], work: Callable[[], object]) -> T:
    """What `work` gives, or else the `err` of the result."""
    try:
        output = work()
    except BaseException as error:  # noqa: BLE001 - whatever escapes is a bare trap
        _log_traceback(error)
        failure = _message(error)
    else:
        if isinstance(output, kind):
            return output
        failure = f"it must return a {kind.__name__}, not {type(output).__name__}"
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    raise Err(failure)


def _log_traceback(error: BaseException) -> None:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if "/proviso_guest/" not in frame.filename]
    trace = re.sub(f'(?m)^( *File "){archive.OWN}', r"\1", "".join(report.format()))
    log.write(log.Level.ERROR, trace.rstrip())


def _message(error: BaseException) -> str:
    """With its cause, since a library says "Connection error" whatever the reason was."""
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        return f"{message} (a build has the packages that the guest's source imports by name)"
    if isinstance(error, FileNotFoundError):
        return f"{message} (a run has no files: read it at the top of a module, while it is built)"
    cause = error.__cause__
    return message if cause is None or str(cause) in message else f"{message} ({cause})"
