"""The operator's memory and writes with many jobs, and how quickly fedctl answers.

Runs against the current kubeconfig, in a namespace of its own. Use a cluster that does nothing
else, since every client's writes are counted. No aggregator runs: their pods are marked ready,
so the operator holds a channel for each and keeps dialling.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from fedsilo.cluster import kinds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cluster.hospital import enrol
from cluster.installation import BIN, Installation, definitions, eventually, run
from cluster.pod_runner import READY

WRITTEN = "federatedjobs|silos|deployments|services|secrets|configmaps|persistentvolumeclaims"
WRITES = re.compile(
    rf'^apiserver_request_total{{.*resource="(?:{WRITTEN})".*'
    r'verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*} (\S+)$',
    re.MULTILINE,
)
RESYNC_SECONDS = 20


def writes(site: Installation) -> int:
    """By the API server's own count, so that writes which change nothing are in it too."""
    requests = sum(map(float, WRITES.findall(run("kubectl", "get", "--raw", "/metrics").stdout)))
    return int(requests) + len(site.api.all(kinds.EVENT, fieldSelector="source=fedsilo-operator"))


def await_count(site: Installation, kind: kinds.Kind, count: int, **status: object) -> None:
    def are_there() -> bool:
        time.sleep(1)
        found = site.api.all(kind)
        return sum(status.items() <= one.get("status", {}).items() for one in found) >= count

    eventually(are_there, 600)


def report_idle(site: Installation, label: str, seconds: int) -> None:
    process, before = psutil.Process(site.operator.process.pid), writes(site)
    memory = []
    for _ in range(seconds):
        time.sleep(1)
        memory.append(process.memory_info().rss)
    print(f"{label}: {writes(site) - before} writes in {seconds} s, {max(memory) / 1e6:.0f} MB")


def report_time(*arguments: str) -> None:
    times = []
    for _ in range(7):
        began = time.perf_counter()
        run(BIN / "fedctl", *arguments)
        times.append(time.perf_counter() - began)
    print(f"fedctl {arguments[0]}: {statistics.median(times):.2f} s, the median of {len(times)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--idle-seconds", type=int, default=30)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        definitions(),
        Installation(Path(folder), resyncSeconds=RESYNC_SECONDS) as site,
    ):
        site.start_operator()
        site.start_hub()
        enrol(site, "scale", 3)
        site.add_job("job-0", "scale")
        report_time("--help")
        report_time("status", "job-0", "-n", site.namespace)

        began, before = time.monotonic(), writes(site)
        for number in range(1, options.jobs):
            site.add_job(f"job-{number}", "scale")
        await_count(
            site, kinds.JOB, options.jobs, aggregator=f"127.0.0.1:{site.ports['aggregator']}"
        )
        seconds = time.monotonic() - began
        print(
            f"{options.jobs} jobs provided for in {seconds:.0f} s, {writes(site) - before} writes"
        )
        for number in range(options.jobs):
            pod = kinds.name_of(site.pod(f"job-{number}"))
            site.api.merge(kinds.POD, pod, {"status": READY}, "status")
        await_count(site, kinds.JOB, options.jobs, reason="Connecting")
        # Kubernetes' own controllers are still writing the Deployments' statuses.
        await_count(site, kinds.DEPLOYMENT, options.jobs, availableReplicas=1)
        report_idle(site, f"Idle, with a full pass every {RESYNC_SECONDS} s", options.idle_seconds)
        site.operator.kill()
        site.start_operator(wait=False)
        report_idle(site, "From a restart on", options.idle_seconds)


if __name__ == "__main__":
    main()
