"""Runs the commands of docker-compose.yml against a local broker: `make kafka-demo`."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from broker import Broker, free_port, what_is_missing
from deployment import metric

COMPOSE_FILE = Path(__file__).parents[1] / "docker-compose.yml"


@contextmanager
def services(address, **popen):
    """Yields (name, process, environment, health check) for each. Only the addresses differ."""
    started, state = [], tempfile.TemporaryDirectory(prefix="nbstream-state-")
    try:
        for name, service in yaml.safe_load(COMPOSE_FILE.read_text())["services"].items():
            for _ in range(service.get("deploy", {}).get("replicas", 1) * ("build" in service)):
                path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                here = {
                    "NBSTREAM_BOOTSTRAP": address,
                    "NBSTREAM_STATE_DIR": state.name,
                    "NBSTREAM_METRICS_HOST": "127.0.0.1",
                    "NBSTREAM_METRICS_PORT": str(free_port()),
                    "NBSTREAM_HTTP_HOST": "127.0.0.1",
                    "NBSTREAM_HTTP_PORT": str(free_port()),
                    "NBSTREAM_TOKEN": "",
                }
                environment = os.environ | service["environment"] | here | {"PATH": path}
                process = subprocess.Popen(
                    ["nbstream", *service["command"]], env=environment, **popen
                )
                started.append((name, process, environment, service["healthcheck"].get("test")))
        yield started
    finally:
        for _, process, _, _ in started:
            process.terminate()
        for _, process, _, _ in started:
            process.wait()
        state.cleanup()


def main():
    if missing := what_is_missing():
        sys.exit(missing)
    print("Starting Kafka, a learner, two predictors, a server and a feed. Ctrl-C stops them.")
    with Broker() as broker, services(broker.address, stderr=subprocess.DEVNULL) as started:
        learner, *predictors, _, _ = (own["NBSTREAM_METRICS_PORT"] for _, _, own, _ in started)
        print(f"The live model is at http://127.0.0.1:{started[-1][2]['NBSTREAM_HTTP_PORT']}/")
        while all(process.poll() is None for _, process, _, _ in started):
            time.sleep(2)
            predicted = " + ".join(
                f"{metric(port, 'nbstream_events_total'):,.0f}" for port in predictors
            )
            print(
                f"learnt {metric(learner, 'nbstream_labels_learnt_total'):,.0f}, "
                f"recent error {metric(learner, 'nbstream_recent_error'):.1%}, "
                f"active features {metric(learner, 'nbstream_active_features'):.0f}, "
                f"swaps {metric(learner, 'nbstream_swaps_total'):.0f}, predicted {predicted}",
                flush=True,
            )
    sys.exit("a service stopped")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
