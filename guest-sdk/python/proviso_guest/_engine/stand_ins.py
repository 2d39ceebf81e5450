"""Native modules, which cannot run in Wasm. Importing one fails with its name, but for a few that
agent libraries import and can do without."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

# Each with what is read of it. Anything else is a class that refuses to be used.
_OPTIONAL: dict[str, dict[str, object]] = {
    "ssl": {"OPENSSL_VERSION": "OpenSSL (absent)", "OPENSSL_VERSION_INFO": (3, 0, 0)},
    "truststore": {},
    # It is for JSON that is still arriving, and here a stream has each part whole.
    "jiter": {"from_json": lambda data, **_: json.loads(data)},
    "PIL": {},
    "PIL.Image": {},
}

_ADVICE = {"pydantic_core": "pydantic 2 needs it, so install 'pydantic<2'"}


def install() -> None:
    sys.meta_path.insert(0, _StandIns())
    sys.meta_path.append(_Refusal())


def _native(name: str) -> str:
    advice = _ADVICE.get(name.partition(".")[0], "use a package that is pure Python")
    return f"`{name}` is native code, which cannot run in Wasm: {advice}"


class _StandIns(Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _OPTIONAL else None

    def exec_module(self, module: ModuleType) -> None:
        def refuse(*_args: object, **_named: object) -> NoReturn:
            raise RuntimeError(_native(module.__name__))

        def attribute(name: str) -> object:
            """A class, so that it can be subclassed, caught and used in annotations."""
            # With no constants, `from ssl import` fails, and libraries then go without TLS.
            if name.startswith("__") or name.isupper():
                raise AttributeError(name)
            found = type(
                name, (OSError if name.endswith("Error") else object,), {"__init__": refuse}
            )
            return vars(module).setdefault(name, found)

        vars(module).update(_OPTIONAL[module.__name__], __getattr__=attribute)


class _Refusal:
    """Is asked last, about a module that no finder could load."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        start = name.rpartition(".")[2] + "."
        files = (
            file
            for folder in path or sys.path
            if os.path.isdir(folder)
            for file in os.listdir(folder)
        )
        if any(file.startswith(start) and file.endswith((".so", ".pyd")) for file in files):
            raise ModuleNotFoundError(_native(name), name=name)
