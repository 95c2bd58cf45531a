"""A real Apache Kafka broker in KRaft mode, on loopback.

`python -m tests.broker.kafka` runs one on port 9092 until Ctrl-C, for trying things by hand.
"""

import contextlib
import fcntl
import hashlib
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import trustme
from confluent_kafka.admin import AdminClient
from cryptography.hazmat.primitives import serialization

POM = Path(__file__).with_name("pom.xml")
PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://127.0.0.1:{controller}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=server.pem
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=\\
  org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
  org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\\
  org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\
  unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.min.session.timeout.ms=1000
group.initial.rebalance.delay.ms=0
auto.create.topics.enable=false
"""


def jar_folder(name, pom):
    return POM.parents[2] / ".cache" / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"


JARS = jar_folder("kafka", POM)


def missing_tool():
    """Why no broker can be started here, or None."""
    if not shutil.which("java"):
        return "the Kafka broker needs Java 25 or later"
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    if not (version := re.search(r'version "(\d+)', banner)) or int(version[1]) < 25:
        return "the Kafka broker needs Java 25 or later"
    if not JARS.is_dir() and not shutil.which("mvn"):
        return "the Kafka broker's jars are fetched with Maven (mvn)"
    return None


_ports_given = set()


def free_port():
    """Never the same one twice, since an earlier one may not be listened on yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def write_certificates(folder):
    """The files of a new authority, and of a key with its certificate for 127.0.0.1."""
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
    pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8  # Kafka reads no other
    pem = key.private_bytes(*pkcs8, serialization.NoEncryption()) + leaf.cert_chain_pems[0].bytes()
    (folder / "server.pem").write_bytes(pem)
    (folder / "ca.pem").write_bytes(authority.cert_pem.bytes())
    return folder / "ca.pem", folder / "server.pem"


def fetch_jars(pom, folder):
    with pom.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another test process may be fetching them
        if folder.is_dir():
            return
        partial = folder.with_suffix(".partial")
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
        subprocess.run(
            ["mvn", "-q", "-B", "-f", pom, *goal, f"-DoutputDirectory={partial}"], check=True
        )
        partial.rename(folder)


class Broker:
    def __init__(self, folder, port=None):
        fetch_jars(POM, JARS)
        self._folder, self._port = Path(folder), port or free_port()
        self.servers = f"127.0.0.1:{self._port}"
        self.mutual_tls_servers, self.sasl_servers = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.ca, self.certificate = write_certificates(self._folder)
        self.user, self.password = "kcenter", secrets.token_hex(12)
        properties = PROPERTIES.format(
            listeners=f"PLAINTEXT://{self.servers},SSL://{self.mutual_tls_servers},"
            f"SASL_SSL://{self.sasl_servers}",
            controller=free_port(),
            user=self.user,
            password=self.password,
        )
        (self._folder / "broker.properties").write_text(properties)
        storage = ["format", "-t", "a2NlbnRlci10ZXN0LWJyaw", "-c", "broker.properties"]
        storage += ["--add-scram", f"SCRAM-SHA-512=[name={self.user},password={self.password}]"]
        if self._java("kafka.tools.StorageTool", *storage).wait():
            raise RuntimeError(self._output())

    def _java(self, *arguments):
        command = ["java", "-Xmx768m", "-Dlog4j2.level=WARN", "-cp", JARS / "*", *arguments]
        with (self._folder / "output").open("a") as output:
            return subprocess.Popen(command, cwd=self._folder, stdout=output, stderr=output)

    def _output(self):
        return (self._folder / "output").read_text()

    def start(self):
        self._process = self._java("kafka.Kafka", "broker.properties")
        while self._process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                self.admin = AdminClient({"bootstrap.servers": self.servers, "log_level": 0})
                self.admin.list_topics(timeout=60)
                return
            time.sleep(0.1)
        raise RuntimeError(self._output())

    def kill(self):
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def running_broker(port=None):
    with tempfile.TemporaryDirectory(prefix="kcenter-kafka-") as folder:
        broker = Broker(folder, port)
        try:
            broker.start()
            yield broker
        finally:
            broker.kill()


if __name__ == "__main__":
    try:
        socket.create_server(("127.0.0.1", 9092)).close()
    except OSError:
        raise SystemExit("port 9092 is in use; is a broker running already?") from None
    with contextlib.suppress(KeyboardInterrupt), running_broker(9092) as started:
        print(f"Kafka is at {started.servers}; its data lasts until Ctrl-C", flush=True)
        while True:
            time.sleep(60)
