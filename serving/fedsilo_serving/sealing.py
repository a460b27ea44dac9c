"""Encryption between the user's side and a model container, which the scheduler cannot undo.

A question is sealed to the tool's public key with HPKE (RFC 9180). It carries a fresh key for its
reply, so a reply that opens comes from a holder of the tool's key and belongs to this question.
"""

import secrets
from itertools import accumulate, pairwise

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import Field, NonNegativeInt

from fedsilo.identity.tool_key import parse_public_key, private_key
from fedsilo_serving.answers import (
    MAX_CASE_BYTES,
    Answer,
    Message,
    Question,
    Reason,
    Refused,
    ServedModel,
)

_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_CONTEXT = b"fedsilo serving 1 "
_KEY_BYTES = 32
_NONCE_BYTES = 12
_MAX_HEADER_BYTES = 4096

MAX_SEALED_BYTES = MAX_CASE_BYTES + 2 * _MAX_HEADER_BYTES


class _Header(Message):
    sizes: list[NonNegativeInt]
    heat_maps: bool
    version: str | None = Field(max_length=200)


class _Refusal(Message):
    reason: Reason
    message: str
    image: int | None


class _Reply(Message):
    model: ServedModel | None = None
    answer: Answer | None = None
    refusal: _Refusal | None = None


class ReplyKey:
    """Belongs to one question."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def seal(self, reply: Answer | ServedModel | Refused) -> bytes:
        if isinstance(reply, Refused):
            refusal = _Refusal(reason=reply.reason, message=str(reply), image=reply.image)
            content = _Reply(refusal=refusal)
        else:
            content = _Reply(answer=reply) if isinstance(reply, Answer) else _Reply(model=reply)
        # Random, because a question that is tried again is answered twice under one key.
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content.model_dump_json().encode(), _CONTEXT)

    def open(self, sealed: bytes) -> Answer | ServedModel:
        """Raises Refused, the container's own or one for a reply that was changed."""
        try:
            content = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], _CONTEXT)
            reply = _Reply.model_validate_json(content)
        except InvalidTag, ValueError:
            raise Refused(Reason.ALTERED) from None
        if refusal := reply.refusal:
            raise Refused(refusal.reason, refusal.message, refusal.image)
        if found := reply.answer or reply.model:
            return found
        raise Refused(Reason.FAILED)


class PublicKey:
    """The user's side of a tool."""

    def __init__(self, text: str) -> None:
        self._key = parse_public_key(text)

    def seal(self, tool: str, question: Question) -> tuple[bytes, ReplyKey]:
        key = secrets.token_bytes(_KEY_BYTES)
        sizes = [len(image) for image in question.images]
        header = _Header(sizes=sizes, heat_maps=question.heat_maps, version=question.version)
        content = b"".join([key, header.model_dump_json().encode(), b"\n", *question.images])
        return _SUITE.encrypt(content, self._key, _CONTEXT + tool.encode()), ReplyKey(key)


class ToolKey:
    """The containers' side of a tool."""

    def __init__(self, secret: str) -> None:
        self._key = private_key(secret)

    def open(self, tool: str, sealed: bytes) -> tuple[Question, ReplyKey]:
        try:
            content = _SUITE.decrypt(sealed, self._key, _CONTEXT + tool.encode())
            end = content.index(b"\n", _KEY_BYTES, _MAX_HEADER_BYTES)
            header = _Header.model_validate_json(content[_KEY_BYTES:end])
        except InvalidTag, ValueError:
            raise Refused(Reason.ALTERED) from None
        edges = list(accumulate(header.sizes, initial=end + 1))
        if edges[-1] != len(content):
            raise Refused(Reason.ALTERED)
        images = [content[start:stop] for start, stop in pairwise(edges)]
        return Question(images, header.heat_maps, header.version), ReplyKey(content[:_KEY_BYTES])
