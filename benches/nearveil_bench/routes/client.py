"""A keep-alive HTTP client. The standard one takes longer than most routes, and would hide them."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

import orjson

from ..common import BenchError
from ..service import HOST


class RefusedError(BenchError):
    """The server declines because false matches are too likely, as it is meant to."""


@dataclass(frozen=True)
class Exchange:
    request: bytes
    reply: bytes

    def json(self) -> Any:
        return orjson.loads(self.reply)


class Client:
    def __init__(self, port: int, headers: dict[str, str], health: str = "/healthz") -> None:
        self.port, self._health = port, health
        self.called: set[tuple[str, str]] = set()
        headers = {"Host": f"{HOST}:{port}"} | headers
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._open: tuple[socket.socket, BufferedReader] | None = None

    def reconnect(self) -> None:
        """Ahead of a timing, as the server closes idle connections. It may also be stopped."""
        self.close()
        with suppress(ConnectionError):
            self.send("GET", self._health)
        self.called.clear()

    def _connect(self) -> tuple[socket.socket, BufferedReader]:
        connection = socket.create_connection((HOST, self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._open = connection, connection.makefile("rb")
        return self._open

    def close(self) -> None:
        for each in self._open or ():
            each.close()
        self._open = None

    def send(
        self, method: str, path: str, body: bytes | Path = b"", save_to: Path | None = None
    ) -> Exchange:
        self.called.add((method, path))
        try:
            reader = self._request(method, path, body)
            status = int(reader.readline()[9:12] or 0)
            if not status:
                raise ConnectionError("the server closed the connection")
            if save_to and status < 300:
                with save_to.open("wb") as out:
                    out.writelines(_body(reader))
                return Exchange(b"", b"")
            reply = b"".join(_body(reader))
        except BaseException:
            self.close()  # which also cancels the request
            raise
        if status >= 300:
            self.close()
            error = RefusedError if status == 422 and b"false match" in reply else BenchError
            raise error(f"{method} {path} gave {status}: {reply[:300]!r}")
        return Exchange(body if isinstance(body, bytes) else b"", reply)

    def _request(self, method: str, path: str, body: bytes | Path) -> BufferedReader:
        connection, reader = self._open or self._connect()
        length = len(body) if isinstance(body, bytes) else body.stat().st_size
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Length: {length}\r\n\r\n"
        if isinstance(body, bytes):
            connection.sendall(head.encode() + body)
        else:
            connection.sendall(head.encode())
            with body.open("rb") as file:
                connection.sendfile(file)
        return reader


def _body(reader: BufferedReader) -> Iterator[bytes]:
    length, chunked = 0, False
    while header := reader.readline().strip().lower():
        if header.startswith(b"content-length:"):
            length = int(header[15:])
        chunked |= header == b"transfer-encoding: chunked"
    if not chunked:
        yield reader.read(length)
        return
    while line := reader.readline():
        yield reader.read(size := int(line, 16))
        reader.readline()
        if not size:
            return
    raise ConnectionError("the reply was cut short")
