"""All that the aggregator keeps across a restart. It holds no key and no update."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from fedsilo.errors import FedsiloError
from fedsilo.files import is_present, write_file
from fedsilo.secure_sum.plan import Census

FILE = "record.json"


class _Stored(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class RoundRecord(_Stored):
    round: int
    contributors: list[str]
    seconds: float
    attempts: int
    bytes_up_per_silo: int
    bytes_down_per_silo: int
    train_loss: float | None = None
    train_accuracy: float | None = None
    losses: dict[str, float] | None = None
    pseudo_labels: dict[str, int] | None = None
    validation: dict[str, Any] | None = None


class Record(_Stored):
    format_version: Literal[1, 2] = 2
    uid: str
    charter: bytes = b""
    certificate: bytes = b""
    """Of the last finished step."""

    attempt: int = 0
    """The last one opened."""

    step: int = 0
    """The open step."""

    pinned: list[str] = []
    """The contributors for whom silos may have unlocked the open step."""

    census: Census | None = None
    rounds: list[RoundRecord] = []
    scores: dict[str, Any] | None = None
    start_scores: dict[str, Any] | None = None
    model_round: int | None = None
    """Set once the closing step is certified."""

    model_owed: bool = False
    """The last finished step's model is due to the coordinator, and has not come yet."""

    is_complete: bool = False
    ended_early: str | None = None
    failure: str | None = None

    @classmethod
    def load(cls, folder: Path, uid: str) -> Record:
        path = folder / FILE
        if not is_present(path):
            return cls(uid=uid)
        try:
            record = cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise FedsiloError(f"{path} is damaged, or comes from a newer fedsilo.") from None
        if record.uid != uid:
            raise FedsiloError(f"{folder} holds the state of another job, {record.uid}.")
        return record.model_copy(update={"format_version": 2})

    def save(self, folder: Path) -> None:
        write_file(folder / FILE, self.model_dump_json().encode())
