"""Packs a function for workers: its pickle, the user's own modules, and a fingerprint of both.

`loading.py` in the worker reads it. A waiting job may outlive this release, so the header may only
gain keys.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import dis
import functools
import hashlib
import importlib.util
import io
import linecache
import marshal
import operator
import os
import pickle
import shutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from . import _options

# More than this is no one's own code.
MODULE_FILES_MAX = 2000
CODE_PARTS = ["argcount", "posonlyargcount", "kwonlyargcount", "code", "consts", "exceptiontable"]
CODE_PARTS += ["names", "varnames", "freevars", "cellvars"]
CACHED = type(functools.cache(print))
# What cloudpickle notes of where a function or a class was made, and of what had been imported.
MODULE_KEYS = {"__file__", "__name__", "__package__", "__path__"}
INCIDENTAL_KEYS = ("__firstlineno__", "_cloudpickle_submodules")


def pack(function: Any, arguments: dict[str, Any], folder: str) -> str:
    """Fills the folder, and gives the fingerprint."""
    body = io.BytesIO()
    try:
        Pickler(body, protocol=5).dump((function, arguments))
    except Exception as error:
        raise TypeError(
            f"the function cannot be sent to workers ({error}): open files, locks and connections "
            "in a class's constructor, which runs there"
        ) from error
    survey = Survey()
    survey.dump((function, arguments))
    modules = _local_modules(survey.names)
    for name, path in modules.items():
        copy = Path(folder, "modules", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        for setting in _changed_settings(name, copy):
            _options.warn(
                f"{setting} has another value here than in {path}, which workers import afresh: "
                "pass it in `args`, or reload the module if you have edited it"
            )
        survey.digest.update(name.encode() + hashlib.sha256(copy.read_bytes()).digest())
    header = {
        "modules": modules,
        "path": [os.path.abspath(it) for it in sys.path if not _is_installed(it)],
        # A traceback shows these lines, which for a notebook's cell are in no file.
        "sources": {file: _source(file, numbers) for file, numbers in survey.lines.items()},
    }
    with open(os.path.join(folder, "callable.pickle"), "wb") as file:
        pickle.dump(header, file, protocol=5)
        file.write(body.getbuffer())
    return survey.digest.hexdigest()


class Cache:
    """Unpickles as the decorator that made a cached function."""

    def __init__(self, function: Any) -> None:
        self._parameters = function.cache_parameters()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.lru_cache, (self._parameters["maxsize"], self._parameters["typed"])


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle drops the name of the file, without which a traceback has no lines.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        # It is pickled by name, which a worker cannot look up in a script or a function.
        if isinstance(value, CACHED) and (
            value.__module__ == "__main__" or "<locals>" in getattr(value, "__qualname__", "")
        ):
            return operator.call, (Cache(value), value.__wrapped__)
        return super().reducer_override(value)


class Survey(Pickler):
    """Hashes what a pickle holds, less what changes from run to run, and notes what it imports."""

    def __init__(self, parent: Survey | None = None) -> None:
        self.digest = hashlib.sha256()
        self.names: set[str] = parent.names if parent else set()
        self.lines: dict[str, set[int]] = parent.lines if parent else {}
        # Objects in a set may lead back to it.
        self._open_sets: set[int] = parent._open_sets if parent else set()
        super().__init__(SimpleNamespace(write=self.digest.update), protocol=5)

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            # Equal strings may be one object or two. Each process makes up ids for its classes.
            is_made_up = value in getattr(
                cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", ()
            )
            return 0 if is_made_up else int.from_bytes(b"s" + value.encode(errors="surrogatepass"))
        if isinstance(value, CodeType):
            numbers = [it for *_, it in value.co_lines() if it] or [0]
            self.lines.setdefault(value.co_filename, set()).update(
                range(min(numbers), max(numbers) + 1)
            )
            self.names.update(_imports_of(value))
            return [getattr(value, f"co_{name}") for name in CODE_PARTS] + [value.co_flags & 0xFFFF]
        if type(value) is dict and "__name__" in value and value.keys() <= MODULE_KEYS:
            return [value["__name__"]]
        if type(value) is dict and any(key in value for key in INCIDENTAL_KEYS):
            return {key: it for key, it in value.items() if key not in INCIDENTAL_KEYS}
        if isinstance(value, getattr(sys.modules.get("torch"), "TypedStorage", ())):
            # torch would write its address too.
            return _digest_of_storage(value)
        if type(value) in (set, frozenset):
            return self._unordered(value)
        if isinstance(value, ModuleType):
            self.names.add(value.__name__)
        elif isinstance(value, (type, FunctionType)):
            self.names.add(str(value.__module__))
        return None

    def _unordered(self, items: set[Any]) -> list[bytes]:
        if id(items) in self._open_sets:
            return []
        self._open_sets.add(id(items))
        digests = sorted(self._digest_of(item) for item in items)
        self._open_sets.remove(id(items))
        return digests

    def _digest_of(self, item: Any) -> bytes:
        if type(item) in (str, int):
            return ascii(item).encode()
        survey = Survey(self)
        survey.dump(item)
        return survey.digest.digest()


def _digest_of_storage(storage: Any) -> list[str | bytes]:
    torch = sys.modules["torch"]
    data = torch.empty(0, dtype=torch.uint8).set_(storage._untyped_storage.cpu())
    return [str(storage.dtype), hashlib.sha256(data.numpy()).digest()]


def _source(file: str, numbers: set[int]) -> list[str]:
    """The rest of a script is none of the workers' business, and may hold secrets."""
    return [line if at in numbers else "\n" for at, line in enumerate(linecache.getlines(file), 1)]


def _imports_of(code: CodeType) -> Iterator[str]:
    return (it.argval for it in dis.get_instructions(code) if it.opname == "IMPORT_NAME")


def _local_modules(names: set[str]) -> dict[str, str]:
    """The source files of these modules and of what they import, unless they are installed."""
    waiting, seen, files = list(names), {"", "__main__", "neap"}, {}
    while waiting:
        top = waiting.pop().partition(".")[0]
        if top not in seen:
            seen.add(top)
            for name, path in _files_of(top).items():
                files[name] = str(path)
                waiting += _imports_in(path)
    return dict(sorted(files.items()))


def _files_of(top: str) -> dict[str, Path]:
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return {}
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        is_own = spec.origin and spec.origin.endswith(".py") and not _is_installed(spec.origin)
        return {f"{top}.py": Path(str(spec.origin))} if is_own else {}
    folders = [Path(it) for it in spec.submodule_search_locations if not _is_installed(it)]
    files = {
        f"{top}/{path.relative_to(it)}": path
        for it in folders
        for path in it.rglob("*.py")
        if path.is_file()
    }
    return files if len(files) <= MODULE_FILES_MAX else {}


def _imports_in(path: Path) -> list[str]:
    names = []
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return names


def _changed_settings(file: str, path: Path) -> Iterator[str]:
    """Public names that the file sets to a constant and nowhere else, and that now differ."""
    name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    values = getattr(sys.modules.get(name), "__dict__", {})
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse(path.read_bytes() if values else b"")
        stores = collections.Counter(
            it.id for it in ast.walk(tree) if isinstance(it, ast.Name) and type(it.ctx) is ast.Store
        )
        for node in tree.body:
            match node:
                case (
                    ast.Assign(targets=[ast.Name(key)], value=ast.Constant(written))
                    | ast.AnnAssign(target=ast.Name(key), value=ast.Constant(written))
                ) if stores[key] == 1 and not key.startswith("_"):
                    value = values.get(key, written)
                    if type(value) is not type(written) or value != written:
                        yield f"{name}.{key}"


def _is_installed(path: str) -> bool:
    real = Path(path).resolve()
    library = Path(sysconfig.get_path("stdlib")).resolve()
    sites = [str(library), *site.getsitepackages(), site.getusersitepackages()]
    is_in_site = any(real.is_relative_to(Path(it).resolve()) for it in sites)
    is_archive = real.parent == library.parent and real.suffix == ".zip"
    return is_in_site or is_archive or not {"site-packages", "dist-packages"}.isdisjoint(real.parts)
