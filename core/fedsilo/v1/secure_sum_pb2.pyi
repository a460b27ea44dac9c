from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Signed(_message.Message):
    __slots__ = ("kind", "sender", "receiver", "payload", "signature")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Signed.Kind]
        KIND_ENLISTMENT: _ClassVar[Signed.Kind]
        KIND_SEALING_KEY: _ClassVar[Signed.Kind]
        KIND_SHARE: _ClassVar[Signed.Kind]
        KIND_VOTE: _ClassVar[Signed.Kind]
        KIND_UNLOCK: _ClassVar[Signed.Kind]
        KIND_OUTCOME: _ClassVar[Signed.Kind]
        KIND_SNAPSHOT_REQUEST: _ClassVar[Signed.Kind]
    KIND_UNSPECIFIED: Signed.Kind
    KIND_ENLISTMENT: Signed.Kind
    KIND_SEALING_KEY: Signed.Kind
    KIND_SHARE: Signed.Kind
    KIND_VOTE: Signed.Kind
    KIND_UNLOCK: Signed.Kind
    KIND_OUTCOME: Signed.Kind
    KIND_SNAPSHOT_REQUEST: Signed.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    RECEIVER_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    kind: Signed.Kind
    sender: str
    receiver: str
    payload: bytes
    signature: bytes
    def __init__(self, kind: _Optional[_Union[Signed.Kind, str]] = ..., sender: _Optional[str] = ..., receiver: _Optional[str] = ..., payload: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class SignedList(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Signed]
    def __init__(self, items: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("uid", "name", "terms")
    UID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    uid: str
    name: str
    terms: bytes
    def __init__(self, uid: _Optional[str] = ..., name: _Optional[str] = ..., terms: _Optional[bytes] = ...) -> None: ...

class Enlistment(_message.Message):
    __slots__ = ("signing_key", "weight", "journal", "adds_labelled", "adds_unlabelled")
    SIGNING_KEY_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_FIELD_NUMBER: _ClassVar[int]
    ADDS_LABELLED_FIELD_NUMBER: _ClassVar[int]
    ADDS_UNLABELLED_FIELD_NUMBER: _ClassVar[int]
    signing_key: bytes
    weight: int
    journal: str
    adds_labelled: bool
    adds_unlabelled: bool
    def __init__(self, signing_key: _Optional[bytes] = ..., weight: _Optional[int] = ..., journal: _Optional[str] = ..., adds_labelled: _Optional[bool] = ..., adds_unlabelled: _Optional[bool] = ...) -> None: ...

class Charter(_message.Message):
    __slots__ = ("job", "enlistments", "start_digest", "lent_digest")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ENLISTMENTS_FIELD_NUMBER: _ClassVar[int]
    START_DIGEST_FIELD_NUMBER: _ClassVar[int]
    LENT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    job: Job
    enlistments: _containers.RepeatedCompositeFieldContainer[Signed]
    start_digest: bytes
    lent_digest: bytes
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., enlistments: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ..., start_digest: _Optional[bytes] = ..., lent_digest: _Optional[bytes] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("step", "checkpoint_digest", "model_digest", "contributors", "findings")
    STEP_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    MODEL_DIGEST_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTORS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    step: int
    checkpoint_digest: bytes
    model_digest: bytes
    contributors: _containers.RepeatedScalarFieldContainer[str]
    findings: bytes
    def __init__(self, step: _Optional[int] = ..., checkpoint_digest: _Optional[bytes] = ..., model_digest: _Optional[bytes] = ..., contributors: _Optional[_Iterable[str]] = ..., findings: _Optional[bytes] = ...) -> None: ...

class Certificate(_message.Message):
    __slots__ = ("outcome", "signatures")
    class SignaturesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    outcome: bytes
    signatures: _containers.ScalarMap[str, bytes]
    def __init__(self, outcome: _Optional[bytes] = ..., signatures: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Opening(_message.Message):
    __slots__ = ("step", "attempt")
    STEP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    step: int
    attempt: int
    def __init__(self, step: _Optional[int] = ..., attempt: _Optional[int] = ...) -> None: ...

class Proposal(_message.Message):
    __slots__ = ("contributors", "shares")
    CONTRIBUTORS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    contributors: _containers.RepeatedScalarFieldContainer[str]
    shares: _containers.RepeatedCompositeFieldContainer[Signed]
    def __init__(self, contributors: _Optional[_Iterable[str]] = ..., shares: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ...) -> None: ...

class SnapshotRequest(_message.Message):
    __slots__ = ("checkpoint_digest", "sealing_key")
    CHECKPOINT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    SEALING_KEY_FIELD_NUMBER: _ClassVar[int]
    checkpoint_digest: bytes
    sealing_key: bytes
    def __init__(self, checkpoint_digest: _Optional[bytes] = ..., sealing_key: _Optional[bytes] = ...) -> None: ...

class AttemptNotice(_message.Message):
    __slots__ = ("roster", "proposal", "votes", "unlocks")
    ROSTER_FIELD_NUMBER: _ClassVar[int]
    PROPOSAL_FIELD_NUMBER: _ClassVar[int]
    VOTES_FIELD_NUMBER: _ClassVar[int]
    UNLOCKS_FIELD_NUMBER: _ClassVar[int]
    roster: SignedList
    proposal: Proposal
    votes: SignedList
    unlocks: SignedList
    def __init__(self, roster: _Optional[_Union[SignedList, _Mapping]] = ..., proposal: _Optional[_Union[Proposal, _Mapping]] = ..., votes: _Optional[_Union[SignedList, _Mapping]] = ..., unlocks: _Optional[_Union[SignedList, _Mapping]] = ...) -> None: ...

class AttemptPosting(_message.Message):
    __slots__ = ("attempt", "sealing_key", "contribution", "vote", "unlocks", "outcome", "refusal", "abstention", "blamed")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SEALING_KEY_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTION_FIELD_NUMBER: _ClassVar[int]
    VOTE_FIELD_NUMBER: _ClassVar[int]
    UNLOCKS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    ABSTENTION_FIELD_NUMBER: _ClassVar[int]
    BLAMED_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    sealing_key: Signed
    contribution: Contribution
    vote: Signed
    unlocks: SignedList
    outcome: Signed
    refusal: str
    abstention: str
    blamed: str
    def __init__(self, attempt: _Optional[int] = ..., sealing_key: _Optional[_Union[Signed, _Mapping]] = ..., contribution: _Optional[_Union[Contribution, _Mapping]] = ..., vote: _Optional[_Union[Signed, _Mapping]] = ..., unlocks: _Optional[_Union[SignedList, _Mapping]] = ..., outcome: _Optional[_Union[Signed, _Mapping]] = ..., refusal: _Optional[str] = ..., abstention: _Optional[str] = ..., blamed: _Optional[str] = ...) -> None: ...

class Contribution(_message.Message):
    __slots__ = ("shares", "upload_digest")
    SHARES_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_DIGEST_FIELD_NUMBER: _ClassVar[int]
    shares: _containers.RepeatedCompositeFieldContainer[Signed]
    upload_digest: bytes
    def __init__(self, shares: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ..., upload_digest: _Optional[bytes] = ...) -> None: ...
