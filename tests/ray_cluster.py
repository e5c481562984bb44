"""A real one-node Ray cluster that talks to nothing but loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

ENVIRONMENT = {
    # Bind to loopback, and do not look for an address by way of a public DNS server.
    # Ray reads this on import, in the cluster and in every client.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without a token of our own, Ray would write one to the home folder.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}

# Even with the dashboard and usage statistics off, the head's API server asks the cloud metadata
# addresses where it runs. Tasks do not need that server, so it is never started.
_HEAD = """
import sys
from unittest import mock
import ray
from ray._private.node import Node

with mock.patch.object(Node, "start_api_server"):
    context = ray.init(address="local", num_cpus=2, num_gpus=0, include_dashboard=False,
                       object_store_memory=200_000_000, logging_level="ERROR",
                       log_to_driver=False, _temp_dir=sys.argv[1])
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@contextmanager
def local_ray() -> Iterator[str]:
    """Yield the cluster's address. Import Ray, or start a client, only inside the block."""
    with (
        mock.patch.dict(os.environ, ENVIRONMENT),
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            [sys.executable, "-c", _HEAD, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:"), f"Ray did not start on loopback: {address!r}"
        yield address
