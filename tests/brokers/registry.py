"""A stand-in for a Schema Registry on loopback, which can be made to fail."""

import base64
import io
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro


def frame(schema_id: int, payload: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4, signed=True) + payload


def avro_frame(schema_id: int, schema: dict, event: dict) -> bytes:
    payload = io.BytesIO()
    fastavro.schemaless_writer(payload, schema, event)
    return frame(schema_id, payload.getvalue())


class MockRegistry(ThreadingHTTPServer):
    """Schema N is also version 1 of the subject `subject-N`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas: dict[int, dict] = {}
        self.requests = 0
        self.credentials: str | None = None
        self.failure: int | str | None = None
        """An HTTP status to answer with a web page, or "hang up", or "silence"."""
        self.fail_after = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def add(self, schema: object, kind: str = "AVRO", references: list | None = None) -> int:
        schema_id = len(self.schemas) + 1
        entry = {"schema": json.dumps(schema), "references": references or []}
        # As the real one does, it names the type only where that is not Avro.
        self.schemas[schema_id] = entry if kind == "AVRO" else entry | {"schemaType": kind}
        return schema_id


class _Handler(BaseHTTPRequestHandler):
    server: MockRegistry

    def do_GET(self) -> None:
        registry = self.server
        registry.requests += 1
        failure = registry.failure if registry.requests > registry.fail_after else None
        schema_id = int(re.search(r"(?:ids/|subject-)(-?\d+)", self.path)[1])
        token = base64.b64encode(str(registry.credentials).encode()).decode()
        if isinstance(failure, int):
            self._answer(failure, "<html>A proxy's page</html>")
        elif failure:
            time.sleep(3 if failure == "silence" else 0)
        elif registry.credentials and self.headers["Authorization"] != f"Basic {token}":
            self._answer(401, json.dumps({"error_code": 401, "message": "Unauthorized"}))
        elif schema_id not in registry.schemas:
            self._answer(404, json.dumps({"error_code": 40403, "message": "Schema not found"}))
        else:
            version = {"id": schema_id, "subject": f"subject-{schema_id}", "version": 1}
            extra = version if self.path.startswith("/subjects") else {}
            self._answer(200, json.dumps(registry.schemas[schema_id] | extra))

    def _answer(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass
