"""The names under which large content travels."""

from fedsilo.v1.secure_sum_pb2 import Signed

MAX_BYTES = 32 << 30

START = "start"
LENT = "lent"


def upload(attempt: int) -> str:
    return f"upload-{attempt}"


def total(attempt: int) -> str:
    return f"sum-{attempt}"


def model(step: int) -> str:
    return f"model-{step}"


def snapshot(request: Signed) -> str:
    return f"snapshot-{request.signature[:16].hex()}"
