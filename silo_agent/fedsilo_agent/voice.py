"""What a silo keeps telling a job's aggregator, which forgets it all when it restarts."""

import logging

from fedsilo.v1.federation_pb2 import Posting, Standing
from fedsilo.wire.clients import JobClient
from fedsilo.wire.connection import TurnedDown
from fedsilo_agent import metrics
from fedsilo_agent.board import Board

log = logging.getLogger(__name__)


class Voice:
    def __init__(self, job_name: str, client: JobClient, board: Board) -> None:
        self._job_name = job_name
        self._client = client
        self._board = board
        self._postings: dict[str | None, Posting] = {}

    def declare(self, posting: Posting) -> None:
        """Takes the place of the last posting of its kind."""
        self._postings[posting.WhichOneof("body")] = posting
        self._board.changes.announce()

    def stand(self, state: Standing.State, message: str = "") -> None:
        posting = Posting(standing=Standing(state=state, message=message))
        if message and posting != self._postings.get("standing"):
            log.info("%s: %s", self._job_name, message)
        metrics.show_state(self._job_name, state)
        self.declare(posting)

    async def keep_telling(self) -> None:
        told: dict[str | None, tuple[int, Posting]] = {}
        async for _ in self._board.changes.each():
            for kind, posting in list(self._postings.items()):
                current = (self._board.connections, posting)
                if self._board.connections and told.get(kind) != current:
                    told[kind] = current
                    try:
                        await self._client.post(posting)
                    except TurnedDown as error:
                        log.warning("%s: the %s was turned down: %s", self._job_name, kind, error)
