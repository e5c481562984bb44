"""A relay on loopback in front of a lone broker, which has it refuse one write."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PRODUCE = bytes(2)


class Relay:
    """The first Produce request for a topic gets a passing error, as from a new leader."""

    def __init__(self, broker: str, topic: str) -> None:
        self._host, port = broker.rsplit(":", 1)
        self._port, self._topic = int(port), topic.encode()
        self.address, self.refused = "", False

    async def serve(self, ready: threading.Event, done: threading.Event) -> None:
        server = await asyncio.start_server(self._connect, "127.0.0.1")
        self._own_port = server.sockets[0].getsockname()[1]
        self.address = f"127.0.0.1:{self._own_port}"
        ready.set()
        await asyncio.to_thread(done.wait)
        server.close()

    async def _connect(self, requests, client) -> None:
        answers, broker = await asyncio.open_connection(self._host, self._port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                _pass(requests, broker, self._request), _pass(answers, client, self._answer)
            )

    def _request(self, frame: bytes) -> bytes:
        if not self.refused and frame[4:6] == _PRODUCE and self._topic in frame:
            self.refused = True
            time.sleep(0.2)  # The client sends its next request meanwhile.
            return frame.replace(self._topic, self._topic.upper())
        return frame

    def _answer(self, frame: bytes) -> bytes:
        """The broker's address becomes the relay's, so that clients stay with it."""
        real, own = (
            self._host.encode() + port.to_bytes(4) for port in (self._port, self._own_port)
        )
        return frame.replace(real, own)


async def _pass(source, sink, change) -> None:
    try:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while size := await source.readexactly(4):
                sink.write(change(size + await source.readexactly(int.from_bytes(size))))
    finally:
        sink.close()


@contextmanager
def relay(broker: str, topic: str) -> Iterator[Relay]:
    made, ready, done = Relay(broker, topic), threading.Event(), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[made.serve(ready, done)], daemon=True)
    thread.start()
    ready.wait()
    try:
        yield made
    finally:
        done.set()
        thread.join()
