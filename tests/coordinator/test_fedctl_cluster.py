import os
import subprocess
import sys

import pytest
import typer

from cluster.installation import BIN, free_port
from fedsilo.spec.placement import LabelSelector
from fedsilo_cli.cluster.jobs import seconds
from fedsilo_cli.cluster.views import job_view, print_whole, silos_table


def test_the_status_screen(capsys):
    silos = [
        {"name": "north", "state": "Working", "images": 1200},
        {"name": "south", "state": "Blocked", "message": "[red]no\x1b[2J\ndata"},
    ]
    status = {
        "phase": "Running",
        "round": 3,
        "secondsLeft": 600,
        "validation": {"auc": 0.9, "accuracy": 0.85},
        "quorum": {"members": 4, "threshold": 3, "dropOuts": 1, "colluders": 1},
        "observedGeneration": 1,
        "silos": silos,
    }
    spec = {"rounds": 20, "dataset": "slides", "model": {"name": "resnet18"}}
    job = {"metadata": {"name": "breast", "generation": 2}, "spec": spec, "status": status}
    print_whole(job_view(job, "fedsilo"))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        "Round 3 of 20, about 10m left",
        "Validation accuracy 85.0%, AUC 0.900",
        "Note The operator has not seen the latest change yet.",
        "Must act south",
        "north Working 1,200",
        "south Blocked [red]no [2J data",
    } <= set(lines)
    assert any("needs 3 of 4 silos, so 1 may drop out" in line for line in lines)


def test_a_long_name_does_not_cut_the_fingerprint(capsys):
    name, fingerprint = "n" * 63, "-".join(8 * ["ab12"])
    silo = {"metadata": {"name": name}, "spec": {}, "status": {"fingerprint": fingerprint}}
    print_whole(silos_table([silo]))
    assert capsys.readouterr().out.splitlines()[1].split() == [
        name,
        "remote",
        "Pending",
        fingerprint,
    ]


def test_times_are_read_as_kubectl_reads_them():
    assert [seconds(text) for text in ("90", "90s", "1h30m", "7d")] == [90, 90, 5400, 604800]
    with pytest.raises(typer.BadParameter):
        seconds("1h30")


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [
        ("In", ["a"], ["a"]),
        ("NotIn", ["a"], ["b", None]),
        ("Exists", [], ["a", "b"]),
        ("DoesNotExist", [], [None]),
    ],
)
def test_selectors_match_as_in_kubernetes(operator, values, matching):
    rule = {"key": "study", "operator": operator, "values": values}
    selector = LabelSelector(match_expressions=[rule])
    studies = ("a", "b", None)
    assert [s for s in studies if selector.matches({"study": s} if s else {})] == matching


UNREACHABLE = """
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:PORT"}}]
users: []
"""


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "There is no kubeconfig"),
        ("", "Cannot use the kubeconfig"),
        ("{", "Cannot use the kubeconfig"),
        ("words", "Cannot use the kubeconfig"),
        (UNREACHABLE, "Cannot reach Kubernetes"),
    ],
)
def test_with_no_cluster_there_is_a_message_and_no_traceback(tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "config").write_text(content.replace("PORT", str(free_port())))
    command = [BIN / "fedctl", "list", "--kubeconfig", tmp_path / "config"]
    env = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: {complaint}")


@pytest.mark.parametrize(
    ("modules", "slow"),
    [
        ("fedsilo_cli.main", {"kubernetes", "grpc", "torch"}),
        (
            "fedsilo_cli.main, fedsilo_cli.cluster.views, fedsilo.cluster.api",
            {"kubernetes.client.api.core_v1_api", "kopf", "grpc", "torch"},
        ),
    ],
)
def test_help_and_status_import_nothing_slow(modules, slow):
    command = [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not slow & set(loaded)
