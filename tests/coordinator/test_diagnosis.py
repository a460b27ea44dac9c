import pytest

from fedsilo_operator.diagnosis import diagnose

PREEMPTION = " no new claims to deallocate, preemption: 0/1 nodes are available: 1 Not helpful."


def unscheduled(cause):
    message = f"0/1 nodes are available: {cause}.{PREEMPTION}"
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


def container(**fields):
    return {"containerStatuses": [{"image": "fedsilo:9", **fields}]}


def crashed(**end):
    waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
    return container(state=waiting, lastState={"terminated": {"exitCode": 1, **end}})


@pytest.mark.parametrize(
    ("status", "reason", "words"),
    [
        (
            unscheduled("1 Insufficient nvidia.com/gpu"),
            "NoGpuFree",
            "waits for nvidia.com/gpu. 0/1",
        ),
        (unscheduled("1 Insufficient nvidia.com/mig-1g.5gb"), "NoGpuFree", "mig-1g.5gb. 0/1"),
        (unscheduled("pod has unbound immediate PersistentVolumeClaims"), "VolumeUnavailable", ""),
        (unscheduled("1 Insufficient memory"), "Unschedulable", "Insufficient memory"),
        (container(state={"waiting": {"reason": "ErrImagePull"}}), "ImageNotFound", "fedsilo:9"),
        (container(state={"waiting": {"reason": "ContainerCreating"}}), "Starting", ""),
        (container(state={"waiting": {"reason": "Odd", "message": "No."}}), "CannotStart", "No."),
        (crashed(reason="OOMKilled"), "OutOfMemory", "Raise its limit"),
        (crashed(message="noise\nerror: the disk is full\n"), "Crashing", ": error: the disk is"),
        (crashed(), "Crashing", "exit code 1"),
    ],
)
def test_each_trouble_has_its_reason(status, reason, words):
    obstacle = diagnose("aggregator", {}, [{"metadata": {}, "status": status}])
    assert obstacle.reason == reason
    assert words in obstacle.message
    assert "preemption" not in obstacle.message


def test_a_pod_that_is_being_deleted_does_not_count():
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    assert diagnose("agent", {}, [{"metadata": {}, "status": ready}]) is None
    leaving = {"metadata": {"deletionTimestamp": "now"}, "status": ready}
    assert diagnose("agent", {}, [leaving]).reason == "Starting"


def test_a_quota_that_refuses_the_pod_is_named():
    refusal = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: gpus"}
    assert "exceeded quota" in diagnose("agent", {"status": {"conditions": [refusal]}}, []).message
