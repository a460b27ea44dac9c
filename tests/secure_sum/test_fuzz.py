"""Every decoder that we wrote meets damaged input with its own error, and nothing else."""

from contextlib import suppress
from datetime import timedelta

import numpy as np
from google.protobuf.message import DecodeError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedsilo.audit import AuditLog, verified_entries
from fedsilo.errors import FedsiloError
from fedsilo.identity.authority import Authority, new_tls_key
from fedsilo.identity.invitation import Invitation
from fedsilo.identity.principal import Role
from fedsilo.identity.request import CheckedRequest, make_request
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.plan import Census
from fedsilo.secure_sum.tally import Stage
from fedsilo.strategies.checkpoint import Checkpoint, Notes
from jobs import make_charter, make_signers
from secure_sum.table import Table, make_values, plain_mean

quick = settings(
    derandomize=True,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
# Half of them hit the first bytes, where the structure is.
places = st.floats(0, 1) | st.floats(0, 0.01)
edits = st.lists(
    st.tuples(places, st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3
)
stages = st.sampled_from([Stage.UPLOAD, Stage.AGREE, Stage.UNLOCK, Stage.REPORT])

SIGNERS = make_signers(4)
NAMES = [signer.name for signer in SIGNERS]
CHARTER = make_charter(SIGNERS)
VALUES = make_values(NAMES)


def damage(content, edits):
    for place, removed, added in edits:
        at = int(place * len(content))
        content = content[:at] + added + content[at + removed :]
    return content


def damaged(message, edits):
    return type(message).FromString(damage(message.SerializeToString(), edits))


def assert_sums_are_right(table):
    for totals in table.totals.values():
        expected = plain_mean(CHARTER, VALUES, table.tally.contributors, "weights")
        assert np.abs(totals["weights"] - expected).max() < 2e-6


@quick
@given(stages, edits)
def test_a_damaged_notice_is_refused_or_changes_nothing(stage, edits):
    table = Table(CHARTER, SIGNERS, VALUES).run(until=stage)
    with suppress(DecodeError, FedsiloError):
        table.hear(NAMES[0], damaged(table.tally.notices(NAMES[0])[-1], edits))
    assert_sums_are_right(table)


@quick
@given(st.just(Stage.OPEN) | stages, edits)
def test_a_damaged_posting_harms_no_other_silo(stage, edits):
    table = Table(CHARTER, SIGNERS, VALUES).run(until=stage)
    post = table.tally.post

    def garbling(sender, posting):
        with suppress(DecodeError, FedsiloError):
            post(sender, damaged(posting, edits) if sender == NAMES[0] else posting)

    table.tally.post = garbling
    table._do_part(NAMES[0], stage)
    table.tally.post = post
    table.present.remove(NAMES[0])
    assert table.run().tally.stage is Stage.CERTIFIED
    assert_sums_are_right(table)


@quick
@given(edits)
def test_a_damaged_charter_is_refused_or_is_not_the_approved_one(edits):
    with suppress(DecodeError, FedsiloError):
        charter = Charter(damaged(CHARTER.message, edits))
        is_same = (charter.terms, charter.members) == (CHARTER.terms, CHARTER.members)
        assert is_same or charter.digest != CHARTER.digest


@quick
@given(edits)
def test_a_damaged_invitation_or_request(edits):
    credentials = Authority.create().issue(Role.INVITATION, "north", timedelta(1))
    token = damage(Invitation("hub:1", credentials).token().encode(), edits)
    with suppress(FedsiloError):
        assert Invitation.from_token(token.decode(errors="replace")).credentials.principal.name
    key = new_tls_key()
    request = make_request("north", key, SIGNERS[0].key).SerializeToString()
    with suppress(FedsiloError):
        assert CheckedRequest.of("north", damage(request, edits)).tls_key == key.public_key()


@quick
@given(edits)
def test_a_damaged_checkpoint_is_refused_or_has_another_digest(tmp_path, edits):
    census = Census(images={}, trained=(), model_bytes=1, config={})
    whole = Checkpoint(Notes(frozen_digest="00", census=census), {"w": np.arange(9, dtype="f4")})
    whole.save(path := tmp_path / "checkpoint")
    path.write_bytes(damage(path.read_bytes(), edits))
    with suppress(FedsiloError):
        loaded = Checkpoint.load(path)
        assert loaded.digest != whole.digest or loaded.current["w"].tolist() == list(range(9))


@quick
@given(edits)
def test_damage_before_the_last_audit_entry_is_found(tmp_path, edits):
    log = AuditLog(tmp_path)
    log.path.unlink(missing_ok=True)
    for number in range(4):
        log.record("sent", bytes=number)
    whole = list(verified_entries(log.path))
    *earlier, last = log.path.read_bytes().splitlines(keepends=True)
    log.path.write_bytes(damage(b"".join(earlier)[:-1], edits) + b"\n" + last)
    with suppress(FedsiloError):
        assert list(verified_entries(log.path)) == whole
