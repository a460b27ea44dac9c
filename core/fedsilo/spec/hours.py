"""The hours in which a hospital lets its agent train."""

from datetime import datetime, time
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, field_validator

from fedsilo.spec.base import Typed

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def _clock_time(typed: object) -> object:
    if isinstance(typed, time):
        return typed
    # A bare number would be taken as seconds.
    hours, colon, rest = str(typed).partition(":")
    if not colon:
        raise ValueError('write a time as "HH:MM", in quotes')
    if {*rest} & {*"+-Zz"}:
        raise ValueError("leave the offset out, and name the zone in timeZone")
    return f"{'00' if hours == '24' else hours.zfill(2)}:{rest}"


ClockTime = Annotated[time, BeforeValidator(_clock_time)]


class TrainingHours(Typed):
    start: ClockTime
    """Such as "19:00"."""

    end: ClockTime
    """Such as "06:30". It may be on the next day."""

    time_zone: str = "UTC"
    """Such as Europe/Vienna."""

    all_day: list[Day] = Field(default=[])
    """Days with no limit, such as [sat, sun]."""

    @field_validator("time_zone")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"{name!r} is no time zone. Write one like Europe/Vienna.") from None
        return name

    def include(self, moment: datetime) -> bool:
        local = moment.astimezone(ZoneInfo(self.time_zone))
        if get_args(Day)[local.weekday()] in self.all_day:
            return True
        if self.start < self.end:
            return self.start <= local.time() < self.end
        return local.time() >= self.start or local.time() < self.end

    def __str__(self) -> str:
        return f"{self.start:%H:%M} to {self.end:%H:%M} {self.time_zone}"
