"""Runs inside the real processes, to watch them and to make them fail at a chosen moment."""

import asyncio
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from fedsilo.secure_sum import snapshot
from fedsilo.secure_sum.envelope import SealingKey
from fedsilo.secure_sum.plan import Kind
from fedsilo.strategies.checkpoint import Checkpoint
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Notice, Posting
from fedsilo.wire import server
from fedsilo.wire.clients import JobClient
from fedsilo_agent import local_work
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.local_work import LocalWork
from fedsilo_aggregator.conductor import Conductor
from fedsilo_aggregator.job import Job
from fedsilo_cli.simulation import parts


def run(part, hooks, *arguments):
    for name, *options in hooks:
        globals()[name](*options)
    getattr(parts, part)(*arguments)


def wrap(owner, name):
    """Replace a method with a function that gets the original first."""

    def install(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **keywords: replacement(original, *args, **keywords))

    return install


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def environment(variables):
    os.environ.update(variables)


def spy(folder):
    """Keep, in the clear, every contribution and checkpoint of this silo."""
    Path(folder).mkdir(parents=True, exist_ok=True)

    def keep(source, name):
        shutil.copy(source, partial := Path(folder, f".{os.getpid()}"))
        partial.replace(Path(folder, name))

    @wrap(JobFolder, "write_contribution")
    def _(original, self, step, base, values):
        save_file(
            {k: np.asarray(v, order="C") for k, v in values.items()},
            temporary := Path(folder, ".c"),
        )
        temporary.replace(Path(folder, f"contribution-{step}-{base.hex()}"))
        original(self, step, base, values)
        with Path(folder, "worked").open("a") as file:
            file.write(f"{step}\n")

    @wrap(Checkpoint, "save")
    def _(original, self, path):
        original(self, path)
        keep(path, f"checkpoint-{self.digest.hex()}")


def at_posting(kind, step, action="die"):
    """Just before the silo's posting of this kind in this step."""
    current = {}

    @wrap(JobClient, "follow")
    async def _(original, *arguments):
        async for notice in original(*arguments):
            if notice.HasField("opening"):
                current["step"] = notice.opening.step
            yield notice

    @wrap(JobClient, "post")
    async def _(original, self, posting):
        if current.get("step") == step and posting.attempt.WhichOneof("body") == kind:
            if action == "die":
                die()
            posting = Posting.FromString(posting.SerializeToString())
            body = posting.attempt
            (
                body.contribution.shares[0] if kind == "contribution" else body.sealing_key
            ).payload = b"?"
        await original(self, posting)


def die_in_upload(size):
    @wrap(JobClient, "upload")
    async def _(original, self, name, content):
        if isinstance(content, memoryview) and len(content) > size:
            await original(self, name, content[:size])
            die()
        await original(self, name, content)


def die_after_work(step):
    """With its values on disk, and before it has shared a key for them."""

    @wrap(JobFolder, "write_contribution")
    def _(original, self, number, base, values):
        original(self, number, base, values)
        if number == step:
            die()


def die_at_stage(stage, step):
    @wrap(Job, "settle")
    def _(original, self):
        original(self)
        tally = self.conductor.tally
        if tally and (tally.stage, tally.attempt.step) == (stage, step):
            # Let the silos hear of the stage first.
            asyncio.get_running_loop().call_later(0.005, die)
            Job.post = lambda *_: asyncio.Event().wait()


def hold(round_number, gate):
    """Training of this round lasts until the file `gate` exists."""

    @wrap(LocalWork, "contribution")
    def _(original, self, checkpoint, step, stop):
        if (step.kind, step.round) == (Kind.ROUND, round_number):
            Path(f"{gate}.reached").touch()
            while not Path(gate).exists() and not stop.is_set():
                time.sleep(0.01)
        return original(self, checkpoint, step, stop)


def blow_up(round_number, value):
    @wrap(LocalWork, "contribution")
    def _(original, self, checkpoint, step, stop):
        values = original(self, checkpoint, step, stop)
        if (step.kind, step.round) == (Kind.ROUND, round_number):
            values["fc.weight"][0, 0] = value
        return values


def spoil_snapshots():
    @wrap(snapshot, "seal_snapshot")
    def _(original, charter, request, pieces):
        return original(charter, request, (piece[:-1] + b"!" for piece in pieces))


def untrained_weights():
    """Every silo makes the same untrained model, in place of a download."""
    local_work.find_weights = lambda *_: None
    local_work.pretrained_network = lambda terms, _: local_work.Network(terms)


def random_update():
    """In place of training, whose memory many silos on one machine could not afford."""

    @wrap(LocalWork, "contribution")
    def _(original, self, checkpoint, step, stop):
        if step.kind is not Kind.ROUND:
            return original(self, checkpoint, step, stop)
        random = np.random.default_rng()
        layout = checkpoint.plan(self._terms).layout(step)
        return {field.name: random.random(field.shape, np.float32) for field in layout}


def record_received(path):
    """Append every message and all metadata that reach this server to a file."""

    def keep(message):
        with Path(path).open("ab") as file:
            file.write(message if isinstance(message, bytes) else message.SerializeToString())
        return message

    async def keep_each(messages):
        async for message in messages:
            yield keep(message)

    @wrap(server, "_handler")
    def _(original, descriptor, method, *rest):
        def recording(request, call):
            keep(repr(call).encode())
            return method((keep_each if descriptor.client_streaming else keep)(request), call)

        return original(descriptor, recording, *rest)


def revoke_when(path, silo):
    from fedsilo_hub.directory import FixedDirectory

    @wrap(FixedDirectory, "objection")
    def _(original, self, peer):
        is_revoked = peer.name == silo and Path(path).exists()
        return f"{silo} is revoked" if is_revoked else original(self, peer)


def lie(move):
    """The aggregator tries one dishonest move in round 1, and is honest in later attempts."""
    earlier = {}

    @wrap(Conductor, "notices")
    def _(original, self, silo):
        for key, notice in original(self, silo):
            if notice.HasField("attempt"):
                kind, number = notice.attempt.WhichOneof("body"), self.tally.attempt.number
                if self.record.step == 0:
                    earlier[silo, kind] = notice
                if number == 2 or (number == 3 and move == "another set on retry"):
                    notice = _twist(
                        move, self, silo, Notice.FromString(notice.SerializeToString()), earlier
                    )
            yield key, notice


def _twist(move, conductor, silo, notice, earlier):
    told, number = notice.attempt, conductor.tally.attempt.number
    kind = told.WhichOneof("body")
    is_second_group = conductor.roll.members.index(silo) % 2
    if (move, kind) == ("shrunken roster", "roster"):
        del told.roster.items[2:]
    elif (move, kind) == ("swapped sealing key", "roster"):
        with suppress(StopIteration):
            next(
                item for item in told.roster.items if item.sender != silo
            ).payload = SealingKey().public
    elif (move, kind) == ("replay", "roster"):
        return earlier[silo, kind]
    elif (move, kind, number) == ("another set on retry", "unlocks", 2):
        del told.unlocks.items[:]
    elif kind == "proposal" and (
        number == 3 or (move == "two contributor sets" and is_second_group)
    ):
        del told.proposal.contributors[0], told.proposal.shares[0]
    elif (move, kind) == ("two contributor sets", "votes"):
        told.votes.CopyFrom(pb.SignedList(items=conductor.tally._votes.values()))
    return notice


def accept_any_vote():
    from fedsilo.secure_sum.tally import Tally

    @wrap(Tally, "_accept")
    def _(original, self, sender, posting):
        if posting.HasField("vote"):
            self._votes[sender] = posting.vote
        else:
            original(self, sender, posting)


def install(folder):
    sys.path.append(str(folder))
