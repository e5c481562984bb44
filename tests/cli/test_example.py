import json
import signal
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "alerts.py"


def test_the_example_alerts_on_what_a_worker_predicts(siruos, broker, topic, tmp_path):
    path = tmp_path / "payments.csv"
    rows = (f"{900 + i % 7},fraud" if i % 10 == 0 else f"{i % 7},ok" for i in range(501))
    path.write_text("\n".join(["amount,verdict", *rows]))
    common = ["--topic", topic, "-b", broker]
    assert siruos("replay", path, *common, "--partitions", 1).returncode == 0
    assert siruos("worker", *common, "--learner", "naive-bayes", "--until-idle", 1).returncode == 0

    command = [sys.executable, EXAMPLE, f"{topic}.predictions", "fraud", "-b", broker]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        try:
            alerts = []
            while not alerts or alerts[-1]["id"] != 500:
                alerts.append(json.loads(example.stdout.readline()))
            example.send_signal(signal.SIGINT)
            assert example.wait(60) == 0
        finally:
            example.kill()
    assert [alert["id"] for alert in alerts if alert["id"] >= 100] == list(range(100, 501, 10))
    assert alerts[-1]["probability"] > 0.5
