"""Which stored model startFrom means."""

import json
from io import BytesIO
from unittest.mock import Mock

import pytest

from fedsilo.cluster import kinds
from fedsilo.cluster.stored_model import StoredModel
from fedsilo.spec.status import now
from fedsilo_operator.jobs import JobPass
from fedsilo_operator.store import Folder, ModelStore
from jobs import TINY, make_terms

TERMS = make_terms(model=TINY | {"startFrom": "first"})
CONFIG = {
    "architecture": TINY["name"],
    "label_names": TERMS.classes,
    "pretrained_cfg": {"input_size": [3, 32, 32]},
}
OLDER, AWAITED = "20260101-000000-aaaaaaaa", "20260102-000000-bbbbbbbb"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("fedsilo_operator.jobs.choose_members", lambda *_: ["a", "b", "c"])
    monkeypatch.setattr(JobPass, "_run_aggregator", lambda *_: None)
    publish(store := ModelStore(Folder(tmp_path)), OLDER)
    return store


def publish(store, version):
    store.add_file(f"first/{version}", "config.json", BytesIO(json.dumps(CONFIG).encode()))
    details = {"stored": now(), "architecture": "", "scores": {}, "files": {}}
    store.publish(StoredModel(job="first", version=version, **details))


def status_after(store, *phases, status=None, annotations=None):
    """One pass for each phase of the earlier job. None is for a job that is gone."""
    metadata = {"name": "second", "uid": "c", "generation": 1, "annotations": annotations or {}}
    job = kinds.JOB.new(metadata, spec=TERMS.model_dump(mode="json", exclude_unset=True))
    api = Mock(namespace="fedsilo", swap_status=lambda _kind, resource, _status: resource)
    for phase in phases:
        earlier = {"metadata": {"uid": "bbbbbbbb-0123"}, "status": {"phase": phase}}
        api.find.return_value = phase and earlier
        look = JobPass(api, None, None, store, job | {"status": status.stored() if status else {}})
        look.run(None)
        status = look.status
    return status


@pytest.mark.parametrize("phases", [["Failed"], ["Running", "Failed"], ["Running", None, None]])
def test_an_older_model_stands_in_for_a_failed_jobs_only_when_it_is_named(store, phases):
    status = status_after(store, *phases)
    assert (status.reason, status.start_model, status.is_held_up) == ("NoSuchModel", None, True)
    named = dict([status.message.split()[-1].split("=")])
    assert status_after(store, "Failed", status=status, annotations=named).start_model == (
        f"first/{OLDER}"
    )


def test_the_awaited_jobs_model_is_taken_though_the_job_is_gone(store):
    waiting = status_after(store, "Running")
    assert waiting.reason == "WaitingForJob"
    publish(store, AWAITED)
    assert status_after(store, None, status=waiting).start_model == f"first/{AWAITED}"


def test_without_such_a_job_the_newest_model_is_taken(store):
    publish(store, AWAITED)
    assert status_after(store, None).start_model == f"first/{AWAITED}"
