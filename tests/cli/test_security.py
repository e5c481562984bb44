"""Every Kafka command against a real broker that demands TLS and a password."""

import json
import signal
import subprocess
import sys
import time
import urllib.request

import trustme
from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization

from siruos import storage
from siruos_schemas.clients import Cluster
from tests.brokers.apache import free_port

PASSWORD = "tern-Ledge=42#x"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def test_sasl_over_tls_works_and_the_password_goes_nowhere(own_kafka, siruos, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    port = free_port()
    kafka = own_kafka(_server_settings(authority, tmp_path), listeners={"SASL_SSL": port})
    plain = Cluster({"bootstrap.servers": kafka.address})
    admin = plain.connect()
    strength = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    user = UserScramCredentialUpsertion("ann", strength, PASSWORD.encode())
    admin.alter_user_scram_credentials([user])["ann"].result()

    config = tmp_path / "client.properties"
    config.write_text(
        f"bootstrap.servers=127.0.0.1:{port}\n"
        "security.protocol=SASL_SSL\n"
        f"ssl.ca.location={tmp_path / 'ca.pem'}\n"
        "sasl.mechanism=SCRAM-SHA-512\n"
        "sasl.username=ann\n"
        f"sasl.password={PASSWORD}\n"
        "debug=conf,security\n"
    )
    secure = ["--kafka-config", str(config)]
    shown = []

    def run(*arguments, fails=False, **options):
        result = siruos(*arguments, *secure, **options)
        assert result.returncode == fails, result.stderr
        shown.append(result.stdout + result.stderr)
        return result

    run("replay", "sea", "--topic", "events", "--limit", 3000, "--partitions", 1)
    shown += _run_worker(secure, tmp_path / "worker.log", events=3000)
    watched = run("watch", "--name", "events", "--once", "--json")
    assert json.loads(watched.stdout)["counts"]["events"] == 3000
    run("snapshots", "list", "--name", "events")

    wrong = {"SIRUOS_CLIENT_SASL_PASSWORD": "tern-wrong"}
    assert "uthentication" in run("watch", "--name", "events", fails=True, env=wrong).stderr
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    assert "certificate" in run("watch", "--name", "events", fails=True).stderr

    stored = _read_everything(plain, admin.list_topics(timeout=60).topics)
    shown += [repr(storage.loads(data, "snapshot")) for data in stored["events.snapshots"]]
    assert "naive-bayes" in shown[-1]
    assert not [text for text in shown if "tern-" in text]
    assert not [topic for topic, values in stored.items() if b"tern-" in b"".join(values)]


def _server_settings(authority, folder):
    issued = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM,
    }


def _run_worker(secure, log, events):
    """Gives the worker's log and its Prometheus metrics, once it has scored the events."""
    port = free_port()
    options = f"--topic events --learner naive-bayes --log-level debug --monitor {port}".split()
    command = [sys.executable, "-m", "siruos_cli", "worker", *options, *secure]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as worker:
        try:
            deadline, page = time.monotonic() + 300, ""
            while f'siruos_events_total{{partition="0"}} {events}' not in page:
                assert worker.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
                if "/metrics" in log.read_text():
                    page = _get(port, "/metrics")
            assert _get(port, "/readyz") == _get(port, "/healthz") == "ok\n"
            worker.send_signal(signal.SIGTERM)
            assert worker.wait(120) == 0
        finally:
            worker.kill()
    assert all(json.loads(line)["level"] for line in log.read_text().splitlines())
    assert "sasl.password" in log.read_text(), "librdkafka should have logged its settings"
    return [log.read_text(), page]


def _get(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
        return response.read().decode()


def _read_everything(cluster, topics):
    """The values in each topic."""
    partitions = [
        TopicPartition(name, number, OFFSET_BEGINNING)
        for name, topic in topics.items()
        for number in topic.partitions
    ]
    stored, ends = {name: [] for name in topics}, set()
    with cluster.consumer({"group.id": "unused", "enable.partition.eof": True}) as consumer:
        consumer.assign(partitions)
        while len(ends) < len(partitions):
            message = consumer.poll(60)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                ends.add((message.topic(), message.partition()))
            else:
                stored[message.topic()].append(message.value() or b"")
    return stored
