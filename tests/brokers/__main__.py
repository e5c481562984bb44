"""Run Apache Kafka on 127.0.0.1:9092 until interrupted. Its data goes when it does."""

import contextlib
import signal
import socket
import sys

from tests.brokers import apache

PORT = 9092


def main() -> None:
    if not apache.available():
        sys.exit("Apache Kafka needs Java 17 or later, and Maven to fetch it. Install both.")
    try:
        socket.create_server(("127.0.0.1", PORT)).close()
    except OSError as error:
        sys.exit(f"Cannot listen on 127.0.0.1:{PORT}. Is a broker running already? {error}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kafka = apache.ApacheKafka(port=PORT, heap_mb=1024, long_lived=True)
    try:
        with contextlib.suppress(KeyboardInterrupt), kafka:
            print(f"Kafka is ready on {kafka.address}. Ctrl-C stops it and deletes its data.")
            sys.stdout.flush()
            assert kafka.process is not None
            kafka.process.wait()
            sys.exit(f"Kafka stopped by itself:\n{kafka.log.read_text()[-3000:]}")
    except RuntimeError as error:
        sys.exit(str(error))


main()
