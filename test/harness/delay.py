"""Proxies on loopback that put servers far away, and count the round trips to them."""

import asyncio
import selectors
import threading
from asyncio import StreamReader, StreamWriter
from collections import deque
from contextlib import closing, suppress

from .server import HOST, Server

_CHUNK = 65536


class _Connection:
    """A client's connection to a server.  Whatever one of them sends arrives late."""

    def __init__(self, network: "DistantNetwork") -> None:
        self._network = network
        self._request = 0  # the number of the round trip that the last request began

    async def run(
        self, port: int, from_client: StreamReader, to_client: StreamWriter
    ) -> None:
        with suppress(OSError), closing(to_client):
            await asyncio.sleep(self._network.seconds)  # TCP's own handshake
            from_server, to_server = await asyncio.open_connection(HOST, port)
            with closing(to_server):
                await asyncio.gather(
                    self._carry(from_client, to_server, is_reply=False),
                    self._carry(from_server, to_client, is_reply=True),
                )

    async def _carry(
        self, source: StreamReader, target: StreamWriter, is_reply: bool
    ) -> None:
        network, one_way = self._network, self._network.seconds / 2
        on_the_way: deque[tuple[bytes, int]] = deque()

        def deliver() -> None:
            data, completed = on_the_way.popleft()
            network.round_trips = max(network.round_trips, completed)
            if not target.is_closing():
                target.write(data)

        with suppress(OSError):
            while data := await source.read(_CHUNK):
                if not is_reply:
                    self._request = network.round_trips + 1
                on_the_way.append((data, self._request if is_reply else 0))
                asyncio.get_running_loop().call_later(one_way, deliver)
        await asyncio.sleep(one_way)
        target.close()


class DistantNetwork:
    """Runs inside a `with` block.  Bandwidth is not limited.

    `round_trips` counts those that came one after the other: requests that are under
    way at the same time count once, whichever servers they go to.
    """

    def __init__(self, round_trip_seconds: float) -> None:
        self.seconds = round_trip_seconds
        self.round_trips = 0
        self._connections: set[asyncio.Task[None]] = set()
        self._listeners: list[asyncio.Server] = []

        # epoll would round each delay up to a whole millisecond.
        self._loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> "DistantNetwork":
        self._thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def port_of(self, server: Server) -> int:
        """Opens a port that leads to the server."""

        def accept(from_client: StreamReader, to_client: StreamWriter) -> None:
            running = _Connection(self).run(server.port, from_client, to_client)
            task = asyncio.create_task(running)
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        opening = asyncio.start_server(accept, HOST, 0)
        listener = asyncio.run_coroutine_threadsafe(opening, self._loop).result()
        self._listeners.append(listener)
        return int(listener.sockets[0].getsockname()[1])

    async def _close(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
