from fedsilo.v1 import secure_sum_pb2 as _secure_sum_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CertificateRequest(_message.Message):
    __slots__ = ("csr", "signing_key", "signature")
    CSR_FIELD_NUMBER: _ClassVar[int]
    SIGNING_KEY_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    csr: bytes
    signing_key: bytes
    signature: bytes
    def __init__(self, csr: _Optional[bytes] = ..., signing_key: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class IssuedCertificate(_message.Message):
    __slots__ = ("pem",)
    PEM_FIELD_NUMBER: _ClassVar[int]
    pem: bytes
    def __init__(self, pem: _Optional[bytes] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_version",)
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    def __init__(self, protocol_version: _Optional[int] = ...) -> None: ...

class Greeting(_message.Message):
    __slots__ = ("unix_time",)
    UNIX_TIME_FIELD_NUMBER: _ClassVar[int]
    unix_time: float
    def __init__(self, unix_time: _Optional[float] = ...) -> None: ...

class Offers(_message.Message):
    __slots__ = ("jobs", "paused")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_secure_sum_pb2.Job]
    paused: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, jobs: _Optional[_Iterable[_Union[_secure_sum_pb2.Job, _Mapping]]] = ..., paused: _Optional[_Iterable[str]] = ...) -> None: ...

class Blob(_message.Message):
    __slots__ = ("name", "offset")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    name: str
    offset: int
    def __init__(self, name: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("blob", "data")
    BLOB_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    blob: Blob
    data: bytes
    def __init__(self, blob: _Optional[_Union[Blob, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("charter", "certificate", "opening", "attempt", "snapshot_wanted", "snapshot_ready", "model_wanted", "ended", "up_to_date")
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    OPENING_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_WANTED_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_READY_FIELD_NUMBER: _ClassVar[int]
    MODEL_WANTED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    UP_TO_DATE_FIELD_NUMBER: _ClassVar[int]
    charter: _secure_sum_pb2.Charter
    certificate: _secure_sum_pb2.Certificate
    opening: _secure_sum_pb2.Opening
    attempt: _secure_sum_pb2.AttemptNotice
    snapshot_wanted: _secure_sum_pb2.Signed
    snapshot_ready: str
    model_wanted: int
    ended: Empty
    up_to_date: Empty
    def __init__(self, charter: _Optional[_Union[_secure_sum_pb2.Charter, _Mapping]] = ..., certificate: _Optional[_Union[_secure_sum_pb2.Certificate, _Mapping]] = ..., opening: _Optional[_Union[_secure_sum_pb2.Opening, _Mapping]] = ..., attempt: _Optional[_Union[_secure_sum_pb2.AttemptNotice, _Mapping]] = ..., snapshot_wanted: _Optional[_Union[_secure_sum_pb2.Signed, _Mapping]] = ..., snapshot_ready: _Optional[str] = ..., model_wanted: _Optional[int] = ..., ended: _Optional[_Union[Empty, _Mapping]] = ..., up_to_date: _Optional[_Union[Empty, _Mapping]] = ...) -> None: ...

class Posting(_message.Message):
    __slots__ = ("enlistment", "standing", "attempt", "snapshot_request", "delivered")
    ENLISTMENT_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_REQUEST_FIELD_NUMBER: _ClassVar[int]
    DELIVERED_FIELD_NUMBER: _ClassVar[int]
    enlistment: _secure_sum_pb2.Signed
    standing: Standing
    attempt: _secure_sum_pb2.AttemptPosting
    snapshot_request: _secure_sum_pb2.Signed
    delivered: str
    def __init__(self, enlistment: _Optional[_Union[_secure_sum_pb2.Signed, _Mapping]] = ..., standing: _Optional[_Union[Standing, _Mapping]] = ..., attempt: _Optional[_Union[_secure_sum_pb2.AttemptPosting, _Mapping]] = ..., snapshot_request: _Optional[_Union[_secure_sum_pb2.Signed, _Mapping]] = ..., delivered: _Optional[str] = ...) -> None: ...

class Standing(_message.Message):
    __slots__ = ("state", "message")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[Standing.State]
        STATE_PREPARING: _ClassVar[Standing.State]
        STATE_AWAITING_APPROVAL: _ClassVar[Standing.State]
        STATE_QUEUED: _ClassVar[Standing.State]
        STATE_READY: _ClassVar[Standing.State]
        STATE_BLOCKED: _ClassVar[Standing.State]
        STATE_REJECTED: _ClassVar[Standing.State]
        STATE_DONE: _ClassVar[Standing.State]
    STATE_UNSPECIFIED: Standing.State
    STATE_PREPARING: Standing.State
    STATE_AWAITING_APPROVAL: Standing.State
    STATE_QUEUED: Standing.State
    STATE_READY: Standing.State
    STATE_BLOCKED: Standing.State
    STATE_REJECTED: Standing.State
    STATE_DONE: Standing.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    state: Standing.State
    message: str
    def __init__(self, state: _Optional[_Union[Standing.State, str]] = ..., message: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: bytes
    def __init__(self, json: _Optional[bytes] = ...) -> None: ...
