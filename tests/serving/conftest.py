import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import urllib3
from deployment import until

from nbstream import serving


@pytest.fixture
def served(caplog, monkeypatch):
    """Runs a server in a thread, on a free port of loopback, and gives a client of it."""
    caplog.set_level(logging.INFO, "nbstream.serving")
    monkeypatch.delenv("NBSTREAM_TOKEN", raising=False)

    @contextmanager
    def start(source, **options):
        caplog.clear()
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(serving.serve, source, port=0, stop=stop, **options)
            try:
                url = until(
                    lambda: (
                        running.result() if running.done() else re.search("http://.*", caplog.text)
                    )
                )
                with urllib3.connection_from_url(url[0], maxsize=4, retries=False) as client:
                    yield client
            finally:
                stop.set()
            running.result()

    return start
