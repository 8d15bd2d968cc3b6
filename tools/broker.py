"""Apache Kafka on free loopback ports, with no Docker. It needs Java 17, and Maven once."""

import copy
import hashlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

POM = Path(__file__).with_name("broker-pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "nbstream"
LIBRARIES = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
_PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_PROTOCOLS = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"


def what_is_missing():
    tools = ["java", "keytool", *([] if LIBRARIES.is_dir() else ["mvn"])]
    missing = [tool for tool in tools if not shutil.which(tool)]
    return f"a local Kafka needs Java 17 and Maven; {missing[0]} was not found" if missing else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch(folder, *goal):
    """Run a Maven goal that copies files, unless the folder is there from an earlier time."""
    if folder.is_dir():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = tempfile.mkdtemp(dir=CACHE)
    command = ["mvn", "--quiet", "--batch-mode", "--file", POM, *goal]
    subprocess.run([*command, f"-DoutputDirectory={partial}"], check=True)
    for archive in Path(partial).glob("*.tar.gz"):
        shutil.unpack_archive(archive, partial)
        archive.unlink()
    try:
        os.rename(partial, folder)
    except OSError:  # Another process got there first.
        shutil.rmtree(partial)


class Broker:
    """`address` is plain. `secure_address` wants TLS and SASL, with `secure_properties`.

    The user "limited" has the same password there, and may do only what ACLs allow.
    """

    def __init__(self, short_lived=True):
        # Without its optimising compiler Java starts sooner, and then runs slower.
        self._java_options = ["-XX:TieredStopAtLevel=1"] * short_lived

    def __enter__(self):
        fetch(LIBRARIES, "dependency:copy-dependencies", "-DincludeScope=runtime")
        self._folder = folder = Path(tempfile.mkdtemp(prefix="nbstream-kafka-"))
        self.address, self.secure_address, controller = (
            f"127.0.0.1:{free_port()}" for _ in range(3)
        )
        password = secrets.token_hex(12)
        store = ["-alias", "broker", "-keystore", folder / "keys.p12", "-storepass", password]
        subject = ["-keyalg", "EC", "-dname", "CN=localhost", "-ext", "SAN=IP:127.0.0.1"]
        for action in (
            ["-genkeypair", *subject],
            ["-exportcert", "-rfc", "-file", folder / "ca.pem"],
        ):
            subprocess.run(["keytool", *action, *store], check=True, capture_output=True)
        self.secure_properties = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(folder / "ca.pem"),
            "sasl.mechanism": "PLAIN",
            "sasl.username": "tester",
            "sasl.password": password,
        }
        public = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        login = f'{_PLAIN_LOGIN} required user_tester="{password}" user_limited="{password}";'
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": _PROTOCOLS,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "ssl.keystore.location": folder / "keys.p12",
            "ssl.keystore.password": password,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:tester",
            "log.dirs": folder / "data",
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 1 << 22,
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        }
        self._format(properties)
        self.start()
        return self

    @contextmanager
    def another_node(self, number):
        """One more broker in this cluster."""
        node, listener = copy.copy(self), f"PLAINTEXT://127.0.0.1:{free_port()}"
        node._folder = Path(tempfile.mkdtemp(dir=self._folder))
        own = {"process.roles": "broker", "node.id": number, "log.dirs": node._folder / "data"}
        node._format(
            self._properties | own | {"listeners": listener, "advertised.listeners": listener}
        )
        node.start()
        try:
            yield
        finally:
            node.__exit__()

    def _format(self, properties):
        self._properties, self._config = properties, self._folder / "server.properties"
        self._config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        format_ = ["format", "-t", "bmJzdHJlYW0tYnJva2VyMQ", "-c", self._config]
        subprocess.run(
            self._java("kafka.tools.StorageTool", *format_), check=True, capture_output=True
        )

    def _java(self, *arguments):
        return ["java", "-Xmx1g", *self._java_options, "-cp", f"{LIBRARIES}/*", *arguments]

    def start(self):
        log = self._folder / "broker.log"
        with log.open("w") as file:
            command = self._java("kafka.Kafka", self._config)
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, start_new_session=True
            )
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def restart(self):
        self.process.terminate()
        self.process.wait()
        self.start()

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._folder)
