"""The latest that a job's aggregator has said. None of it is checked yet."""

from dataclasses import dataclass, field

from fedsilo.changes import Changes
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Notice

# An attempt has four notices, and a stream that reconnects repeats them.
_MOST_NOTICES = 4
_MOST_ERRANDS = 128


@dataclass(eq=False)
class Feed:
    """One attempt's notices."""

    opening: pb.Opening
    notices: list[pb.AttemptNotice] = field(default_factory=list)


class Board:
    def __init__(self) -> None:
        self.changes = Changes()
        self.connections = 0
        self.charter: pb.Charter | None = None
        self.certificate: pb.Certificate | None = None
        self.feed: Feed | None = None
        self.snapshot_ready = ""
        # Those of the current certificate. The next gets a list of its own.
        self.errands: list[Notice] = []
        self.has_ended = False

    def pin(self, notice: Notice) -> None:
        match notice.WhichOneof("body"):
            case "up_to_date":
                self.connections += 1
            case "charter":
                self.charter = notice.charter
            case "certificate" if notice.certificate != self.certificate:
                self.certificate = notice.certificate
                self.feed = None
                self.errands = []
            case "opening" if self.feed is None or notice.opening != self.feed.opening:
                self.feed = Feed(notice.opening)
            case "attempt" if self.feed and notice.attempt not in self.feed.notices:
                # One too many is kept, for the participant to refuse.
                if len(self.feed.notices) <= _MOST_NOTICES:
                    self.feed.notices.append(notice.attempt)
            case "snapshot_ready":
                self.snapshot_ready = notice.snapshot_ready
            case "snapshot_wanted" | "model_wanted" if len(self.errands) < _MOST_ERRANDS:
                self.errands.append(notice)
            case "ended":
                self.has_ended = True
        self.changes.announce()

    async def until_other_than(self, certificate: pb.Certificate | None, feed: Feed | None) -> None:
        async for _ in self.changes.each():
            if self.has_ended or self.certificate is not certificate or self.feed is not feed:
                return
