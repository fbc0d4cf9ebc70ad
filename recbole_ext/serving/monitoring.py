"""The server's figures, in Prometheus's format."""

import os
from collections import Counter as Tally
from collections import deque

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED = "PROMETHEUS_MULTIPROC_DIR"  # the folder through which several processes pool their figures
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
RECENT = 1000  # lists, over which the slow rate is taken


class Metrics:
    def __init__(self) -> None:
        self._registry, self._recent = CollectorRegistry(), deque[bool](maxlen=RECENT)
        own: dict = {"namespace": "recbole_ext", "registry": self._registry}
        latest: dict = own | {"multiprocess_mode": "mostrecent"}
        self.requests = Counter("requests", "Requests for a list, by HTTP status", ["status"], **own)
        self.latency = Histogram("request_latency_seconds", "From arrival to the list", buckets=SECONDS, **own)
        self.batch_size = Histogram("batch_size", "Requests scored together", buckets=[2**n for n in range(9)], **own)
        self.swaps = Counter("swaps", "Changes of the run or its files, by outcome", ["outcome"], **own)
        self.waiting = Gauge("queue_length", "Requests that wait for a batch", multiprocess_mode="livesum", **own)
        self.share = Gauge("budget_share", "The share of its budget that a request gets", **latest)
        self._lists = Counter("lists", "Lists, by their source", ["source"], **own)
        self._slow_rate = Gauge("slow_rate", f"The slow system's share of the model's last {RECENT} lists", **latest)
        ProcessCollector(registry=self._registry)

    def count_lists(self, sources: list[str]) -> None:
        for source, count in Tally(sources).items():
            self._lists.labels(source).inc(count)
        self._recent.extend(source == "slow" for source in sources if source in ("fast", "slow"))
        self._slow_rate.set(sum(self._recent) / max(1, len(self._recent)))

    def text(self) -> bytes:
        if SHARED not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(pooled := CollectorRegistry())
        return generate_latest(pooled)
