"""A TCP proxy on loopback before one server, which can stall, cut or alter traffic."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from .server import HOST, Server

_CHUNK = 65536
_CANCEL_REQUEST = (80877102).to_bytes(4, "big")

# What tells the two kinds of connection apart, in their first message.
DATA = b"user\0join_opt_mover_"
CONTROL = b"application_name\0postgres_fdw"


class Proxy:
    """Runs inside a `with` block."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.rewrite: Callable[[bytes], bytes] = lambda reply: reply
        self.sent: list[bytes] = []  # all that clients have sent
        self.interfered = threading.Event()
        self._allowance: float = float("inf")
        self._cuts = False
        self._victim = DATA
        self._flowing = threading.Event()
        self._listener = socket.create_server((HOST, 0))
        self.port = int(self._listener.getsockname()[1])

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.restore()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def stall(self, after_bytes: int, cut: bool = False, kind: bytes = DATA) -> None:
        """Let each connection of a kind move so many more bytes, then hold or close it.

        A cancel request lets held control connections go, or its sender would wait.
        """
        self._flowing = threading.Event()
        self.interfered.clear()
        self._victim, self._allowance, self._cuts = kind, after_bytes, cut

    def restore(self) -> None:
        self._allowance = float("inf")
        self._flowing.set()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        address = (HOST, self.server.port)
        with suppress(OSError), client, socket.create_connection(address) as server:
            kinds: set[bytes] = set()
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            replies = threading.Thread(
                target=self._copy,
                args=[server, client, kinds, True],
                daemon=True,
            )
            replies.start()
            self._copy(client, server, kinds, False)
            replies.join()

    def _copy(
        self,
        source: socket.socket,
        target: socket.socket,
        kinds: set[bytes],
        is_reply: bool,
    ) -> None:
        moved = 0
        with suppress(OSError):
            while chunk := source.recv(_CHUNK):
                if not is_reply:
                    self.sent.append(chunk)
                    kinds.update(kind for kind in (DATA, CONTROL) if kind in chunk)
                    if chunk[4:8] == _CANCEL_REQUEST and self._victim == CONTROL:
                        self.restore()
                moved = moved + len(chunk) if self._allowance < float("inf") else 0
                if self._victim in kinds and moved > self._allowance:
                    self.interfered.set()
                    if self._cuts:
                        break
                    self._flowing.wait()
                target.sendall(self.rewrite(chunk) if is_reply else chunk)
        for end in source, target:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
