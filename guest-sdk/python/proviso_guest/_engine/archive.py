"""A run has no files. So the build keeps the standard library, the guest's source and the packages
that it imports in a zip in memory, from which a run can import, and read a package's data."""

import ast
import io
import linecache
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, NamespaceLoader, SourceFileLoader
from importlib.resources.abc import TraversableResources
from importlib.util import find_spec, spec_from_file_location
from types import ModuleType
from typing import Any

# Where componentize-py mounts the guest's folder while it builds.
OWN = "/0/"

_LEFT_OUT = {
    "__pycache__",
    "node_modules",
    "venv",
    "test",
    "tests",
    "idlelib",
    "tkinter",
    "ensurepip",
    "pydoc_data",
}
_MAX_FILE = 1 << 20

# Compiling a module in every run would be slow, so those that are usually needed are loaded now.
_WARM = {
    "traceback": ["ast", "unicodedata"],
    "datetime": ["_strptime"],
    "openai": [
        "openai.resources.chat.chat",
        "openai.resources.chat.completions.completions",
        "anyio._backends._asyncio",
    ],
}


def install() -> None:
    for module, needs in _WARM.items():
        for name in needs if module in sys.modules else []:
            # Another version of the package may not have it.
            with suppress(ImportError):
                import_module(name)
    own = [path for path in _files(OWN) if path.endswith(".py") and "/test_" not in path]
    named = {name for path in own for name in _imported_by(path)}
    _check_zones(named)
    loaded = {name.partition(".")[0] for name in sys.modules}
    packages = (loaded | named | {"tzdata"}) - sys.stdlib_module_names - {"__main__"}
    roots = [
        os.path.dirname(ast.__file__),
        *(root for name in sorted(packages) for root in _roots(name)),
    ]
    archive = _Archive({*own, *(path for root in roots for path in _files(root))})

    sys.meta_path.append(archive)
    for loaded_module in list(sys.modules.values()):
        spec = vars(loaded_module).get("__spec__")
        if isinstance(spec, ModuleSpec) and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(archive, spec.loader.path)
        elif isinstance(spec, ModuleSpec) and isinstance(spec.loader, NamespaceLoader):
            spec.loader = _Loader(archive, f"{loaded_module.__path__[0]}/__init__.py")
    for path in own:
        lines = linecache.getlines(path)
        # With no time of modification, the entry is never checked against the file.
        linecache.cache[path] = (len(lines), None, lines, path)


def _check_zones(named: set[str]) -> None:
    if "zoneinfo" in named and find_spec("tzdata") is None:
        raise ModuleNotFoundError(
            "`zoneinfo` has no time zones in a run unless tzdata is installed"
        )


def _files(root: str) -> Iterator[str]:
    if os.path.isfile(root):
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name for name in folders if name not in _LEFT_OUT and not name.startswith(".")
        ]
        # A link that leads out of the guest's folders cannot be followed.
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in files)):
            is_data = not path.endswith((".so", ".pyd", ".pyi", ".c", ".a")) and "/." not in path
            if path.endswith(".py") or is_data and os.path.getsize(path) <= _MAX_FILE:
                yield path


def _imported_by(path: str) -> Iterator[str]:
    with open(path, "rb") as file:
        source = file.read()
    try:
        tree = ast.parse(source, path)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _roots(package: str) -> Sequence[str]:
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    return spec.submodule_search_locations or (
        [spec.origin] if spec.origin and spec.has_location else []
    )


class _Archive:
    """It is asked after the finders that look at the file system, which then find nothing."""

    def __init__(self, paths: set[str]) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as writing:
            for path in sorted(paths):
                with open(path, "rb") as file:
                    writing.writestr(path.lstrip("/"), file.read())
        self.root = zipfile.Path(buffer)
        self.paths = paths
        self._folders = {os.path.dirname(path) for path in paths}
        self._search = list(sys.path)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stems = [os.path.join(folder, name.rpartition(".")[2]) for folder in path or self._search]
        files = [file for stem in stems for file in (f"{stem}/__init__.py", f"{stem}.py")]
        found = [file for file in files if file in self.paths]
        # A folder with no __init__.py is a package too.
        found += [f"{stem}/__init__.py" for stem in stems if stem in self._folders]
        return (
            spec_from_file_location(name, found[0], loader=_Loader(self, found[0]))
            if found
            else None
        )


class _Loader(SourceLoader, TraversableResources):  # type: ignore[misc, unused-ignore]
    def __init__(self, archive: _Archive, path: str) -> None:
        self._archive, self._path = archive, path

    def get_filename(self, fullname: str | None = None) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        if path == self._path and path not in self._archive.paths:
            return b""
        return self._archive.root.joinpath(path.lstrip("/")).read_bytes()

    def get_resource_reader(self, _name: str) -> TraversableResources:
        return self

    def files(self) -> Any:
        return self._archive.root.joinpath(os.path.dirname(self._path).lstrip("/"))
