"""The glue between agent.py and the WIT world. `proviso build` makes it the component's entry."""

# mypy: disable-error-code="import-not-found"
# componentize-py supplies the first two of these modules.

import json
import linecache
import re
import sys
import traceback
from collections.abc import Callable
from importlib import import_module

from componentize_py_types import Err
from proviso_wit.imports import gate, log, model, records, verdicts

from .host import Host, HostError, Request

# Where componentize-py mounts the agent's folder while it builds.
_FOLDER = "/0/"

_FUNCTIONS: dict[str, Callable[..., str]] = {
    "query": records.query,
    "catalog": records.catalog,
    "outcome": records.outcome,
    "report": verdicts.report,
    "chat": model.chat,
    "log": lambda level, text: log.write(log.Level[level.upper()], text),
    "propose": gate.propose,
}

_run: Callable[[Host, Request], object] = import_module("agent").run


class _Wit:
    def call(self, function: str, *args: str) -> str:
        try:
            return _FUNCTIONS[function](*args)
        except Err as error:
            refusal = json.loads(error.value)
        raise HostError(refusal["code"], refusal["message"])


class ProvisoWit:
    def run(self, request: str) -> str:
        try:
            output = _run(Host(_Wit()), Request.parse(request))
        except BaseException as error:  # noqa: BLE001 - whatever escapes is a bare trap
            failure = _explain(error)
        else:
            if isinstance(output, str):
                return output
            failure = f"`run` must return a str, not {type(output).__name__}"
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
        raise Err(failure)


def _explain(error: BaseException) -> str:
    """Logs the traceback, which is for the author, and gives the message, which a user may see."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if "/proviso_guest/" not in frame.filename]
    trace = re.sub(f'(?m)^( *File "){_FOLDER}', r"\1", "".join(report.format()))
    log.write(log.Level.ERROR, trace.rstrip())
    return f"{type(error).__name__}: {error}"


def _prepare_tracebacks() -> None:
    """A run has no files, so the source and the modules that a traceback needs are loaded now."""
    for name in ("ast", "unicodedata"):
        import_module(name)
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None) or ""
        if path.startswith(_FOLDER) and (lines := linecache.getlines(path)):
            # With no time of modification, the entry is never checked against the file.
            linecache.cache[path] = (len(lines), None, lines, path)


_prepare_tracebacks()
