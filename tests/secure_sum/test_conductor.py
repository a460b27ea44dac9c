import pytest

from fedsilo.secure_sum.charter import enlist, job_digest
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.snapshot import SnapshotReceiver
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Posting, Standing
from fedsilo_aggregator.conductor import Conductor
from fedsilo_aggregator.record import Record
from fedsilo_aggregator.supplies import Supplies
from secure_sum.schedules import World, use_cheap_cryptography

# An unknown field of 1,000 bytes.
PADDING = b"\x7a\xe8\x07" + bytes(1000)


@pytest.fixture
def world(monkeypatch):
    use_cheap_cryptography(monkeypatch)
    return World(1)


def test_padding_is_not_passed_on(world):
    conductor, signer = world.conductor, world.silos[0].signer
    plain = enlist(conductor.job, signer, 10)
    padded = pb.Signed.FromString(plain.SerializeToString() + PADDING)
    conductor.post(signer.name, Posting(enlistment=padded))
    assert conductor.enlistments[signer.name].ByteSize() == plain.ByteSize()
    inside = signer.sign(job_digest(conductor.job), plain.kind, plain.payload + PADDING)
    with pytest.raises(ProtocolViolation, match="padded"):
        conductor.post(signer.name, Posting(enlistment=inside))


def test_a_silo_cannot_fill_the_audit_log(world):
    for state in [Standing.STATE_READY, Standing.STATE_REJECTED] * 500:
        world.conductor.post("silo-0", Posting(standing=Standing(state=state)))
    assert len(world.conductor.events) == 100


def test_a_signer_that_lost_its_checkpoint_is_not_asked_for_a_snapshot(world):
    conductor, lost = world.run().conductor, world.silos[:2]
    for silo in lost:
        assert silo.name in conductor.certificate.signatures
        wanted = conductor.outcome.checkpoint_digest
        request = SnapshotReceiver(conductor.charter, silo.signer, wanted).request
        conductor.post(silo.name, Posting(snapshot_request=request))
        conductor.tick(world.now)
    assert [errand.runner for errand in conductor.errands()] == ["silo-2", "silo-2"]


def test_silos_enlist_for_the_very_bytes_that_the_hub_offers(world):
    # As an earlier release wrote them, without the fields that came later.
    offered = world.settings.terms.model_dump_json(exclude_defaults=True)
    settings = world.settings.model_copy(update={"offered_terms": offered})
    assert Conductor(settings, Record(uid="job"), Supplies(), 0).job.terms == offered.encode()
