"""A real Prometheus on this machine. It finds and reads the pods through `kubectl proxy`."""

import json
import re
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from functools import partial

import yaml

from charts.monitoring import CHART_OF, panels, rules_file
from cluster.installation import free_port
from e2e.kube import until

_SCRAPE_SECONDS = 3
# No job here is semi-supervised, and a class with few patients has its scores withheld.
_NOT_IN_THIS_RUN = re.compile("fedsilo_job_(loss_term|pseudo_labels|class_sensitivity)")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, port):
        self._address = f"http://127.0.0.1:{port}/api/v1"
        self._began = time.time()

    def ask(self, path, **query):
        url = f"{self._address}/{path}?{urllib.parse.urlencode(query)}"
        with _DIRECT.open(url, timeout=60) as response:
            return json.load(response)["data"]

    def now(self, query):
        """The series that have a number now."""
        series = self.ask("query", query=query)["result"]
        return [one["metric"] for one in series if one["value"][1] != "NaN"]

    def ever(self, query):
        """The series that had a number at some time in this run."""
        span = {"start": self._began, "end": time.time(), "step": _SCRAPE_SECONDS}
        series = self.ask("query_range", query=query, **span)["result"]
        return [one["metric"] for one in series if any(v != "NaN" for _, v in one["values"])]

    def variable(self, query):
        """What Grafana would offer for `label_values(SERIES, LABEL)`."""
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return set(self.ask(f"label/{label}/values", **{"match[]": series}))

    def assert_fills(self, dashboard, chosen):
        """Every variable offers its chosen value, and every panel then has data."""

        def filled(query):
            for name, value in (chosen | {"__rate_interval": "1m"}).items():
                query = query.replace(f"${name}", value)
            return query

        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                assert chosen[variable["name"]] in self.variable(filled(variable["query"]))
        for panel in panels(dashboard):
            for target in panel.get("targets", []):
                ask, query = self.now if target.get("instant") else self.ever, target["expr"]
                if _NOT_IN_THIS_RUN.search(query):
                    # Prometheus still refuses a malformed one.
                    ask(filled(query))
                    continue
                series = until(f"data for {panel['title']}: {query}", partial(ask, filled(query)))
                in_legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
                assert in_legend <= series[0].keys(), panel["title"]


@contextmanager
def running_prometheus(folder, namespaces):
    proxy_port, port = free_port(), free_port()
    config = folder / "prometheus.yaml"
    config.write_text(yaml.safe_dump(_config(f"127.0.0.1:{proxy_port}", namespaces)))
    commands = {
        "kubectl": [
            "proxy",
            f"--port={proxy_port}",
            f"--accept-paths=^/api/v1/namespaces/({'|'.join(namespaces)})/pods",
            "--reject-methods=POST,PUT,PATCH,DELETE",
        ],
        "prometheus": [
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ],
    }
    with ExitStack() as stack:
        for program, words in commands.items():
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            process = stack.enter_context(
                subprocess.Popen([program, *words], stdout=log, stderr=log, cwd=folder)
            )
            stack.callback(process.kill)
        prometheus = Prometheus(port)
        until(f"Prometheus, whose log is in {folder}", lambda: prometheus.now("vector(1)"))
        yield prometheus


def _config(proxy, namespaces):
    def keep(label, value):
        return {"action": "keep", "source_labels": [f"__meta_kubernetes_{label}"], "regex": value}

    # The same two labels that a ServiceMonitor adds.
    relabelling = [
        keep("pod_label_app_kubernetes_io_part_of", "fedsilo"),
        keep("pod_container_port_name", "(serving-)?metrics"),
        {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
        {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
        {
            "source_labels": ["namespace", "pod", "__meta_kubernetes_pod_container_port_number"],
            "regex": "(.+);(.+);(.+)",
            "replacement": "/api/v1/namespaces/$1/pods/$2:$3/proxy/metrics",
            "target_label": "__metrics_path__",
        },
        {"replacement": proxy, "target_label": "__address__"},
    ]
    discovery = {
        "role": "pod",
        "api_server": f"http://{proxy}",
        "namespaces": {"names": namespaces},
    }
    interval = f"{_SCRAPE_SECONDS}s"
    return {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": [str(rules_file(audience)) for audience in CHART_OF],
        "scrape_configs": [
            {
                "job_name": "fedsilo",
                "kubernetes_sd_configs": [discovery],
                "relabel_configs": relabelling,
            }
        ],
    }
