"""What `/metrics` shows."""

import functools
import time

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from nbstream.serving.live import Live
from nbstream.serving.messages import Response

_BUCKETS = 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5


class Metrics:
    def __init__(self, live: Live) -> None:
        self._live, self._registry = live, prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)
        requests = prometheus.Histogram(
            "nbstream_http_request_seconds",
            "From a request's headers to its answer",
            ["path", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self.requests = functools.cache(requests.labels)

    def collect(self) -> list[Metric]:
        live, served = self._live, self._live.current
        version, records = (served.version, served.model.records) if served else (0, 0)
        idle = time.monotonic() - served.loaded_at if served else 0
        return [
            GaugeMetricFamily("nbstream_model_served_seconds", "Since it was loaded", idle),
            GaugeMetricFamily("nbstream_model_version", "The model being served", version),
            GaugeMetricFamily("nbstream_model_records", "Records that it has learnt", records),
            CounterMetricFamily("nbstream_model_swaps", "Times it was replaced", live.swaps),
            CounterMetricFamily("nbstream_model_failures", "Unreadable files", live.failures),
        ]

    def response(self) -> Response:
        content_type = prometheus.CONTENT_TYPE_LATEST.encode()
        return Response(prometheus.generate_latest(self._registry), content_type)
