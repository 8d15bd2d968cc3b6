"""Apicurio's schema registry on a free loopback port. It needs Java 17, and Maven once."""

import subprocess

from broker import CACHE, fetch, free_port
from deployment import status, until

VERSION = "2.6.13.Final"
FOLDER = CACHE / f"apicurio-{VERSION}"
_CONFLUENT_API = "/apis/ccompat/v7"


class LocalRegistry:
    """`url` is that of its Confluent-compatible API. It keeps its schemas in memory."""

    def __enter__(self):
        artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        fetch(FOLDER, "dependency:copy", f"-Dartifact={artifact}")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}{_CONFLUENT_API}"
        options = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        command = ["java", "-XX:TieredStopAtLevel=1", *options, "-jar", *FOLDER.glob("*.jar")]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        try:
            until(lambda: status(port, f"{_CONFLUENT_API}/subjects"))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
