"""Finds a stage's callable, and builds it if it is a class."""

from __future__ import annotations

import difflib
import filecmp
import functools
import importlib
import importlib.util
import inspect
import linecache
import os
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# The package `neap` refuses to start a job while this is set.
IMPORTING = "NEAP_IMPORTING"


class Unfit(Exception):
    """A fault that is wholly explained by its message."""


def require(*packages: str) -> None:
    for name in packages:
        if importlib.util.find_spec(name) is None:
            raise Unfit(
                f"{sys.executable} has no {name}: install it, or give the stage `requirements`"
            )
        importlib.import_module(name)


def load(setup: dict[str, Any]) -> Callable[..., Any]:
    target, keywords = setup["target"], setup["args"] or {}
    os.environ[IMPORTING] = "1"
    try:
        if setup["pickle"]:
            found, keywords = _unpickle(setup["pickle"], setup["version"])
        else:
            found = _look_up(target, setup["file"])
    finally:
        del os.environ[IMPORTING]

    if inspect.isclass(found):
        found, keywords = found(**keywords), {}
        if not callable(found):
            raise Unfit(f"the class {target} has no method __call__: add one that takes the batch")
    if not callable(found):
        raise Unfit(f"{target} is of type {type(found).__name__}: name a function or a class")
    kinds = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(is_async(it) for is_async in kinds for it in (found, type(found).__call__)):
        raise Unfit(f"{target} is async: wrap it in a plain function that calls asyncio.run")
    return functools.partial(found, **keywords)


def _look_up(target: str, file: str | None) -> Any:
    place, _, name = target.rpartition(":")
    sys.path.insert(0, os.getcwd())
    found: Any = _run_file(file) if file else importlib.import_module(place)
    for word in name.split("."):
        if not hasattr(found, word):
            alike = difflib.get_close_matches(word, dir(found), n=1)
            raise Unfit(
                f"{place} has no `{name}`" + "".join(f"; did you mean `{it}`?" for it in alike)
            )
        found = getattr(found, word)
    return found


def _run_file(file: str) -> ModuleType:
    """Compiles it itself, since cached bytecode misses an edit within the same second."""
    path = os.path.abspath(file)
    sys.path.insert(0, os.path.dirname(path))
    name = os.path.splitext(os.path.basename(path))[0]
    module = ModuleType(f"neap_stage_{name}" if name in sys.modules else name)
    module.__file__ = path
    sys.modules[module.__name__] = module
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    exec(code, module.__dict__)
    return module


def _unpickle(folder: str, version: str) -> Any:
    """Reads what `neap._pickling` wrote."""
    own = "{}.{}".format(*sys.version_info)
    if own != version:
        raise Unfit(
            f"the function was pickled by Python {version}, and {sys.executable} is {own}: "
            "give the stage `requirements`, or set NEAP_PYTHON for the worker"
        )
    require("cloudpickle")
    with open(os.path.join(folder, "callable.pickle"), "rb") as file:
        header = pickle.load(file)
        for name, lines in header["sources"].items():
            linecache.cache[name] = (0, None, lines, name)
        # The originals may have data beside them, so copies are used only where those are
        # missing or have been edited.
        copies = os.path.join(folder, "modules")
        is_unchanged = all(
            os.path.isfile(path) and filecmp.cmp(path, os.path.join(copies, name), shallow=False)
            for name, path in header["modules"].items()
        )
        sys.path[:0] = ([] if is_unchanged else [copies]) + header["path"]
        sys.path.append(copies)
        return pickle.load(file)
