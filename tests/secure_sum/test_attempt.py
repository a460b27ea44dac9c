import numpy as np
import pytest

from fedsilo.secure_sum.errors import BadShare, ProtocolViolation
from fedsilo.secure_sum.tally import Stage
from fedsilo.v1 import secure_sum_pb2 as pb
from jobs import make_charter, make_signers, make_terms
from secure_sum.table import Table, make_values, plain_mean

STAGES = (Stage.OPEN, Stage.UPLOAD, Stage.AGREE, Stage.UNLOCK, Stage.REPORT)


def table_of(count, weights=None, **options):
    signers = make_signers(count)
    terms = make_terms(secureSum={"allowFewSilos": True})
    values = make_values(signer.name for signer in signers)
    return Table(make_charter(signers, weights, terms), signers, values, **options)


def assert_right(table, contributors):
    assert table.tally.stage is Stage.CERTIFIED
    assert table.tally.contributors == contributors
    assert table.totals.keys() == table.present
    charter, values = table.attempt.charter, table.values
    for totals in table.totals.values():
        for name, error in (("weights", 2e-6), ("variance", 1e-8)):
            assert (
                np.abs(totals[name] - plain_mean(charter, values, contributors, name)).max() < error
            )
        assert np.array_equal(
            totals["counts"], sum(values[silo]["counts"] for silo in contributors)
        )
    assert charter.certified(table.tally.certificate).contributors == contributors


@pytest.mark.parametrize("count", [1, 2, 3, 11])
def test_every_silo_gets_the_weighted_mean(count):
    table = table_of(count).run()
    assert_right(table, sorted(table.silos))


@pytest.mark.parametrize("stage", STAGES)
def test_drop_outs_at_each_step_leave_the_right_average(stage):
    table = table_of(7)
    names = sorted(table.silos)
    table.run(leaving={stage: [names[0], names[4]]})
    uploaded = stage not in (Stage.OPEN, Stage.UPLOAD)
    assert_right(table, names if uploaded else sorted(table.present))


@pytest.mark.parametrize("stage", STAGES)
def test_one_drop_out_too_many_certifies_nothing(stage):
    table = table_of(7)
    table.run(leaving={stage: sorted(table.silos)[:3]})
    assert table.tally.stage is (Stage.OPEN if stage is Stage.OPEN else Stage.FAILED)
    assert stage is Stage.REPORT or not table.totals


def test_a_slow_silo_is_waited_for_until_the_deadline_and_still_gets_the_sum():
    table = table_of(4)
    slow, *others = sorted(table.silos)
    del table.values[slow]
    assert table.run().tally.awaited() == [slow]
    table.tally.advance(table.present, late=True)
    assert_right(table.run(), others)


def test_a_sum_that_one_silo_would_dominate_is_not_proposed():
    table = table_of(4, weights=[910, 30, 30, 200])
    table.run(leaving={Stage.UPLOAD: ["silo-003"]})
    assert table.tally.stage is Stage.FAILED
    assert "90%" in table.tally.failure


def test_abstentions_that_leave_too_few_end_the_step():
    table = table_of(3).run(until=Stage.UPLOAD)
    table.tally.post("silo-000", pb.AttemptPosting(attempt=1, abstention="not finite"))
    table.tally.advance(table.present, late=False)
    assert table.tally.stage is Stage.HOPELESS
    assert "silo-000: not finite" in table.tally.failure


def test_stale_and_repeated_postings_change_nothing():
    table = table_of(4).run(until=Stage.UNLOCK)
    for name, postings in table.postings.items():
        for posting in postings:
            table.tally.post(name, posting)
        table.tally.post(name, pb.AttemptPosting(attempt=7, refusal="of another attempt"))
    assert_right(table.run(), sorted(table.silos))


def test_a_silo_cannot_post_as_another_and_harms_only_itself():
    table = table_of(4)
    _, posting = table.silos["silo-001"].start()
    with pytest.raises(ProtocolViolation, match="another silo's name"):
        table.tally.post("silo-000", posting)
    table.present.remove("silo-000")
    assert_right(table.run(), sorted(table.present))


def test_a_share_that_does_not_open_names_its_sender():
    signers = make_signers(4)
    table = Table(make_charter(signers), signers, make_values(s.name for s in signers))
    notice = table.run(until=Stage.AGREE).tally.notices("silo-002")[-1]
    share = notice.proposal.shares[1]
    share.CopyFrom(signers[1].sign(table.attempt.id, share.kind, share.payload[::-1], "silo-002"))
    with pytest.raises(BadShare) as caught:
        table.hear("silo-002", notice)
    assert caught.value.sender == "silo-001"


def test_a_distrusted_silo_is_left_out():
    table = table_of(4, distrusted={"silo-001"}).run()
    assert_right(table, ["silo-000", "silo-002", "silo-003"])


def test_a_key_encrypts_one_message():
    table = table_of(3).run(until=Stage.AGREE)
    with pytest.raises(AssertionError):
        table.silos["silo-000"].encrypt(table.values["silo-000"])


def test_a_late_upload_stage_makes_way_for_a_silo_that_came_back():
    table = table_of(4)
    del table.values["silo-000"]
    table.run(leaving={Stage.OPEN: ["silo-003"]})
    table.tally.advance(table.present, late=True)
    assert table.tally.stage is Stage.UPLOAD
    table.tally.advance(set(table.silos), late=True)
    assert table.tally.failure == "silo-000 did not finish in time"


def test_a_garbage_upload_cannot_keep_a_job_from_closing():
    table = table_of(3, layout=()).run(until=Stage.AGREE)
    table.uploads["silo-001"] = table.uploads["silo-001"][::-1]
    assert table.run().tally.stage is Stage.CERTIFIED
