import pytest

from fedsilo.secure_sum import envelope
from fedsilo.secure_sum.attempt import Attempt
from fedsilo.secure_sum.charter import Charter, enlist, offer
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.journal import Journal
from fedsilo.secure_sum.participant import Participant
from fedsilo.secure_sum.tally import Stage
from fedsilo.spec.base import SpecError
from fedsilo.v1 import secure_sum_pb2 as pb
from jobs import make_charter, make_signers, make_terms
from secure_sum.table import LAYOUT, Table, make_values

SIGNERS = make_signers(7)
NAMES = [signer.name for signer in SIGNERS]
CHARTER = make_charter(SIGNERS)
VICTIM = NAMES[0]


def table_at(stage, charter=CHARTER, **options):
    return Table(charter, SIGNERS, make_values(NAMES), **options).run(until=stage)


def latest(table, name=VICTIM):
    notice = pb.AttemptNotice()
    notice.CopyFrom(table.tally.notices(name)[-1])
    return notice


def proposal_of(table, holder, contributors):
    shares = [s for s in latest(table, holder).proposal.shares if s.sender in contributors]
    return pb.AttemptNotice(proposal=pb.Proposal(contributors=contributors, shares=shares))


def assert_refused(table, notice, reason, name=VICTIM):
    sent = len(table.postings[name])
    with pytest.raises(ProtocolViolation, match=reason):
        table.hear(name, notice)
    # The truth, told afterwards, gets nothing more out of the silo either.
    for honest in table.tally.notices(name):
        table.hear(name, honest)
    assert len(table.postings[name]) == sent


def test_a_shrunken_roster():
    table = table_at(Stage.UPLOAD)
    notice = latest(table)
    del notice.roster.items[4:]
    assert_refused(table, notice, "4 sealing keys are fewer than 5")


def test_a_roster_padded_with_repeats():
    table = table_at(Stage.UPLOAD)
    padded = pb.SignedList(items=[*latest(table).roster.items[:2]] * 3)
    assert_refused(table, pb.AttemptNotice(roster=padded), "repeats")


@pytest.mark.parametrize("signed_by", ["nobody", "the aggregator", "a colluding silo"])
def test_a_swapped_sealing_key(signed_by):
    table = table_at(Stage.UPLOAD)
    notice, own = latest(table), envelope.SealingKey().public
    entry = notice.roster.items[3]
    entry.payload = own
    if signed_by != "nobody":
        key = SIGNERS[6].key if signed_by == "a colluding silo" else make_signers(1)[0].key
        entry.CopyFrom(envelope.Signer(entry.sender, key).sign(table.attempt.id, entry.kind, own))
    assert_refused(table, notice, f"sealing key of {NAMES[3]} is forged")


def test_an_invented_silo():
    table = table_at(Stage.UPLOAD)
    notice, ghost = latest(table), envelope.Signer("ghost", make_signers(1)[0].key)
    key = envelope.SealingKey().public
    notice.roster.items.append(ghost.sign(table.attempt.id, pb.Signed.KIND_SEALING_KEY, key))
    assert_refused(table, notice, "no member")


def test_too_few_contributors():
    table = table_at(Stage.AGREE)
    assert_refused(table, proposal_of(table, VICTIM, NAMES[:4]), "fewer than 5")


def test_contributors_without_their_shares():
    table = table_at(Stage.AGREE)
    notice = latest(table)
    del notice.proposal.shares[5:]
    assert_refused(table, notice, "not those whose shares came")


def test_another_holders_shares():
    table = table_at(Stage.AGREE)
    assert_refused(table, latest(table, NAMES[1]), "belongs elsewhere")


def test_contributors_that_one_silo_dominates():
    table = table_at(Stage.AGREE, make_charter(SIGNERS, [1000, 10, 10, 10, 10, 500, 500]))
    assert_refused(table, proposal_of(table, VICTIM, NAMES[:5]), "over 90%")


def test_two_contributor_sets_for_one_silo():
    table = table_at(Stage.AGREE)
    table.hear(VICTIM, latest(table))
    assert_refused(table, proposal_of(table, VICTIM, NAMES[1:]), "second, different proposal")


def test_two_contributor_sets_for_two_groups():
    table = table_at(Stage.AGREE)
    votes = []
    for name in NAMES:
        contributors = NAMES if name in NAMES[:4] else NAMES[1:]
        (posting,) = table.silos[name].receive(proposal_of(table, name, contributors))
        votes.append(posting.vote)
    lies = {NAMES[0]: votes[:4], NAMES[1]: votes, NAMES[5]: votes[2:]}
    for name, shown in lies.items():
        with pytest.raises(ProtocolViolation, match=r"fewer than 5|other contributors"):
            table.hear(name, pb.AttemptNotice(votes=pb.SignedList(items=shown)))
        assert table.journals[name].unlocked is None


def test_another_set_on_retry_even_after_a_restart():
    first = table_at(Stage.REPORT)
    journals = {
        n: Journal.model_validate_json(j.model_dump_json()) for n, j in first.journals.items()
    }
    retry = table_at(Stage.AGREE, number=2, journals=journals)
    assert_refused(retry, proposal_of(retry, VICTIM, NAMES[1:]), "unlocked for other contributors")


def test_the_same_set_on_retry_is_allowed():
    first = table_at(Stage.REPORT)
    retry = table_at(Stage.CERTIFIED, number=2, journals=first.journals, pinned=NAMES)
    assert retry.totals.keys() == set(NAMES)


def test_the_journal_is_written_before_the_unlock_leaves():
    table = table_at(Stage.UNLOCK)
    journal, posting = table.silos[VICTIM].receive(latest(table))
    assert journal.unlocked.contributors == tuple(NAMES)
    assert posting.HasField("unlocks")


@pytest.mark.parametrize("stage", [Stage.UPLOAD, Stage.AGREE, Stage.UNLOCK, Stage.REPORT])
@pytest.mark.parametrize(
    "elsewhere", [{"number": 2}, {"step": 3}, {"charter": make_charter(SIGNERS, uid="job-2")}]
)
def test_messages_replayed_from_elsewhere(stage, elsewhere):
    assert_refused(table_at(stage), latest(table_at(stage, **elsewhere)), "belongs elsewhere")


@pytest.mark.parametrize(("step", "number", "reason"), [(3, 5, "not new"), (1, 6, "later step")])
def test_an_attempt_or_a_step_replayed(step, number, reason):
    journal = table_at(Stage.REPORT, step=3, number=5).journals[VICTIM]
    again = Attempt(CHARTER, pb.Opening(step=step, attempt=number), LAYOUT, b"base")
    with pytest.raises(ProtocolViolation, match=reason):
        Participant(again, SIGNERS[0], journal)


def test_a_silo_that_lost_its_journal_believes_only_its_peers_about_the_open_step():
    def sitting_out(journal, step, number, until):
        values = make_values(NAMES[1:])
        table = Table(
            CHARTER, SIGNERS, values, step=step, number=number, journals={VICTIM: journal}
        )
        table.run(until=until)
        kinds = [posting.WhichOneof("body") for posting in table.postings[VICTIM]]
        assert kinds == ["sealing_key", "abstention", "refusal"][: len(kinds)]
        return table.journals[VICTIM]

    # The aggregator says that step 0 is open, and no peer joins it.
    journal = sitting_out(Journal().under("the id in the charter"), 0, 1, Stage.UPLOAD)
    assert journal.is_lost
    for number in (2, 3):
        journal = sitting_out(journal, 3, number, Stage.CERTIFIED)
    following = table_at(Stage.CERTIFIED, step=4, number=4, journals={VICTIM: journal})
    assert VICTIM in following.tally.contributors


def test_a_step_cannot_be_reopened_after_a_look_at_a_later_one():
    shared = table_at(Stage.AGREE, step=1, number=1).journals
    assert shared[VICTIM].shared == 1
    looked = table_at(Stage.UPLOAD, step=7, number=2, journals=shared).journals
    with pytest.raises(ProtocolViolation, match="later step"):
        table_at(Stage.UPLOAD, step=1, number=3, journals=looked)


def test_skipping_the_agreement():
    table = table_at(Stage.AGREE)
    assert_refused(table, latest(table_at(Stage.UNLOCK)), "out of order")


def test_a_sum_with_an_upload_left_out():
    table = table_at(Stage.REPORT)
    table.uploads[NAMES[2]] *= 0
    with pytest.raises(ProtocolViolation, match="not that of the agreed contributors"):
        table.hear(VICTIM, latest(table))


def test_a_certificate_with_too_few_or_moved_signatures():
    certificate = table_at(Stage.CERTIFIED).tally.certificate
    few = pb.Certificate(
        outcome=certificate.outcome, signatures=dict([*certificate.signatures.items()][:4])
    )
    moved = pb.Certificate(outcome=b"\x08\x02", signatures=certificate.signatures)
    for lie in (few, moved):
        with pytest.raises(ProtocolViolation):
            CHARTER.certified(lie)


def test_a_charter_that_was_tampered_with():
    def tampered(change):
        message = pb.Charter()
        message.CopyFrom(CHARTER.message)
        change(message)
        return Charter(message)

    def other_terms(message):
        message.job.terms = message.job.terms.replace(b'"final"', b'"everyRound"')

    def twin(message):
        message.enlistments.append(enlist(message.job, envelope.Signer("twin", SIGNERS[0].key), 5))

    def two_left(message):
        del message.enlistments[2:]

    for change in (other_terms, twin, two_left):
        with pytest.raises((ProtocolViolation, SpecError)):
            tampered(change)
    # These are valid charters, and not the one that was approved.
    assert tampered(lambda m: m.enlistments.pop()).digest != CHARTER.digest
    assert tampered(lambda m: setattr(m, "start_digest", b"x")).digest != CHARTER.digest


def test_contributors_must_include_three_silos_with_labels_where_those_are_summed_apart():
    signers = make_signers(7)
    job = offer("job-1", "study", make_terms())
    kinds = [["labelled", "unlabelled"]] * 3 + [["unlabelled"]] * 4
    enlisted = [enlist(job, s, 10, "", held) for s, held in zip(signers, kinds, strict=True)]
    charter = Charter(pb.Charter(job=job, enlistments=enlisted))
    names = list(charter.members)
    assert charter.objection(names[:5]) is None
    assert "fewer than 3 contributors have labelled images" in charter.objection(names[1:])
