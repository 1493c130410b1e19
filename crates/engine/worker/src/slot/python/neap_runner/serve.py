"""Takes a slot's orders, and answers them. `interpreter.rs` describes the messages."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from .loading import Unfit, load, require

HEADER = struct.Struct("<cQ")
MESSAGE_CHARACTERS_MAX = 1000
CYTHON = (".pyx", ".pxi", ".pxd")
OWN_FOLDER = os.path.dirname(__file__)


class Channel:
    """Moves the socket off standard input, where user code and its children could read it."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        self._process = os.getpid()
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def receive(self) -> tuple[bytes, bytearray]:
        kind, length = HEADER.unpack(self._read(HEADER.size))
        return kind, self._read(length)

    def send(self, kind: bytes, body: Any = b"") -> None:
        if os.getpid() != self._process:
            # User code has forked, and the child has returned to here.
            os._exit(0)
        self._socket.sendall(HEADER.pack(kind, len(body)))
        if len(body):
            self._socket.sendall(body)

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            count = self._socket.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data


class Server:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._function: Callable[..., Any]
        self._batch_format: str
        self._has_output: bool

    def serve(self) -> None:
        orders = {b"T": self._begin, b"B": self._map, b"C": self._call}
        while True:
            kind, body = self._channel.receive()
            try:
                orders[kind](body)
            except BaseException as error:
                cause = report(error, "loading the function" if kind == b"T" else "the function")
                self._channel.send(b"F", cause.encode(errors="backslashreplace"))
            else:
                self._channel.send(b"D")

    def _begin(self, body: bytearray) -> None:
        task = json.loads(body)
        os.environ.update(task["variables"])
        if setup := task["setup"]:
            self._batch_format, self._has_output = setup["batch_format"], setup["has_output"]
            if self._batch_format:
                require("pyarrow", self._batch_format)
            self._function = load(setup)

    def _call(self, _: bytearray) -> None:
        result = self._function()
        answers = result if isinstance(result, Iterator) else [result]
        has_answered = sum(it is not None for it in answers) > 0
        if has_answered and self._has_output and not os.listdir(os.environ["NEAP_OUTPUT"]):
            raise Unfit(
                "the function returned a value and left no file, but a stage with no input "
                "publishes only files: save the value in the folder $NEAP_OUTPUT"
            )

    def _map(self, body: bytearray) -> None:
        import pyarrow as pa

        from . import formats, results

        batch = pa.ipc.open_stream(pa.py_buffer(body)).read_next_batch()
        try:
            given = formats.convert(batch, self._batch_format, writable=True)
        except (TypeError, ValueError) as error:
            raise Unfit(str(error)) from None
        result = self._function(given)
        # A pyarrow reader is an iterator too, and its batches are taken one by one.
        for answer in result if isinstance(result, Iterator) else [result]:
            table = results.to_arrow(answer, batch.schema, self._batch_format)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write(table)
            self._channel.send(b"A", sink.getvalue())


def report(error: BaseException, doing: str) -> str:
    """Puts the traceback in the log, and gives the cause in one line."""
    if isinstance(error, Unfit):
        return str(error)[:MESSAGE_CHARACTERS_MAX]
    details = traceback.TracebackException.from_exception(error)
    hidden = (OWN_FOLDER, "<frozen importlib")
    details.stack[:] = [frame for frame in details.stack if not frame.filename.startswith(hidden)]
    # User code may have replaced or closed `sys.stderr`.
    with contextlib.suppress(OSError), open(2, "w", errors="replace", closefd=False) as log:
        log.writelines(details.format())

    message = " ".join(str(details).split())[:MESSAGE_CHARACTERS_MAX]
    cause = f"{doing} raised {type(error).__name__}" + (f": {message}" if message else "")
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    # Cython's frames name files of the machine that built the library.
    own = [
        frame
        for frame in details.stack
        if not (frame.filename.startswith(libraries) or frame.filename.endswith(CYTHON))
    ]
    for frame in (own or details.stack)[-1:]:
        cause += f" ({os.path.basename(frame.filename)}, line {frame.lineno}, in {frame.name})"
    if isinstance(error, ModuleNotFoundError):
        cause += f"; {sys.executable} lacks it: add it to `requirements`, or ship it with `files`"
    return cause


def main() -> None:
    with contextlib.suppress(EOFError, ConnectionError):
        Server(Channel()).serve()
