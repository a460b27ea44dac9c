import os
from contextlib import ExitStack

import pytest

from e2e.federation import Federation
from e2e.kube import gpus_on_offer, offer_gpus, run
from e2e.prometheus import running_prometheus


@pytest.fixture(scope="session")
def federation(tmp_path_factory):
    assert not gpus_on_offer(), "This test changes a node's GPU count. Use a cluster with no GPU."
    federation = Federation(os.environ["FEDSILO_E2E_IMAGE"], tmp_path_factory.mktemp("federation"))
    with ExitStack() as stack:
        stack.callback(offer_gpus, 0)
        # Each namespace starts to go before any is waited for.
        made = []
        stack.callback(lambda: made and run("kubectl", "delete", "namespace", *made))
        for namespace in federation.namespaces:
            namespace.create()
            made.append(namespace.name)
        yield federation


@pytest.fixture(scope="session", autouse=True)
def prometheus(federation, tmp_path_factory):
    names = [namespace.name for namespace in federation.namespaces]
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), names) as prometheus:
        yield prometheus


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call":
        for namespace in item.funcargs["federation"].namespaces:
            report.sections.append((f"namespace {namespace.name}", namespace.diagnose()))
    return report
