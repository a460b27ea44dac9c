"""One attempt's parties around a table: the real state machines and cryptography, no network."""

import hashlib
from collections import Counter

import numpy as np

from fedsilo.ckks import cipher
from fedsilo.secure_sum.attempt import Attempt
from fedsilo.secure_sum.journal import Journal
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.secure_sum.participant import Participant
from fedsilo.secure_sum.tally import Stage, Tally
from fedsilo.v1 import secure_sum_pb2 as pb

LAYOUT = (
    Field("weights", (50, 100), Encoding.CHANGE),
    Field("variance", (7,), Encoding.MEAN),
    Field("counts", (3, 2), Encoding.COUNT),
)


def make_values(names, seed=0):
    random = np.random.default_rng(seed)
    return {
        name: {
            "weights": random.normal(0, 0.5, (50, 100)).astype(np.float32),
            "variance": random.uniform(0, 1e6, 7),
            "counts": random.integers(0, 10**9, (3, 2)),
        }
        for name in names
    }


def plain_mean(charter, values, contributors, name):
    weights = [charter.members[silo].weight for silo in contributors]
    arrays = [values[silo][name].astype(np.float64) for silo in contributors]
    return np.average(arrays, axis=0, weights=weights)


class Table:
    def __init__(
        self,
        charter,
        signers,
        values,
        *,
        layout=LAYOUT,
        step=1,
        number=1,
        journals=None,
        pinned=(),
        distrusted=(),
    ):
        self.values = values
        self.journals = journals if journals is not None else {}
        self.attempt = Attempt(charter, pb.Opening(step=step, attempt=number), layout, b"base")
        self.tally = Tally(self.attempt, pinned, distrusted)
        self.silos = {
            s.name: Participant(self.attempt, s, self.journals.get(s.name, Journal()))
            for s in signers
        }
        self.present = set(self.silos)
        self.uploads = {}
        self.totals = {}
        self.postings = {name: [] for name in self.silos}
        self.bytes_up, self.bytes_down = Counter(), Counter()
        self._sum = None

    def run(self, until=Stage.CERTIFIED, leaving=None):
        """`leaving` names, for a stage, the silos that vanish before they do their part in it."""
        while self.tally.stage not in (until, Stage.FAILED, Stage.HOPELESS):
            stage = self.tally.stage
            self.present -= set((leaving or {}).get(stage, ()))
            for name in sorted(self.present):
                self._do_part(name, stage)
            self.tally.advance(self.present, late=False)
            if self.tally.stage is stage:
                break
        return self

    def hear(self, name, notice):
        self.bytes_down[name] += notice.ByteSize()
        self.perform(name, self.silos[name].receive(notice))

    def perform(self, name, actions):
        for action in actions:
            if isinstance(action, Journal):
                self.journals[name] = action
            elif isinstance(action, pb.AttemptPosting):
                self.postings[name].append(action)
                self.bytes_up[name] += action.ByteSize()
                self.tally.post(name, action)
            else:
                self.bytes_down[name] += self.summed().nbytes
                self.totals[name] = self.silos[name].decrypt(self.summed().copy())
                outcome = pb.Outcome(step=self.attempt.step, contributors=self.tally.contributors)
                self.perform(name, [self.silos[name].report(outcome)])

    def summed(self):
        if self._sum is None:
            uploads = [self.uploads[name] for name in self.tally.contributors]
            self._sum = cipher.add(uploads)
        return self._sum

    def _do_part(self, name, stage):
        silo = self.silos[name]
        if stage is Stage.OPEN:
            return self.perform(name, silo.start())
        if stage is Stage.UPLOAD and name in self.values:
            self.uploads[name] = silo.encrypt(self.values[name])
            self.bytes_up[name] += self.uploads[name].nbytes
            # The silo hashes its upload, and so does the aggregator.
            for _ in range(2):
                digest = hashlib.sha256(self.uploads[name]).digest()
            self.perform(name, silo.uploaded(digest))
        return self.hear(name, self.tally.notices(name)[-1])
