"""An agent. In `rounds` its training is replaced by a fixed change, and all else stays."""

import numpy as np

from fedsilo.secure_sum.codec import Codec
from fedsilo.secure_sum.participant import Participant
from fedsilo.secure_sum.plan import TRAINING_FIT
from fedsilo_agent.attempt_run import AttemptRun
from fedsilo_agent.local_work import LocalWork
from fedsilo_cli.simulation import parts
from side_by_side.case import change_of
from side_by_side.with_fedsilo import count_as_encryption


def agent(case, number, settings, tell):
    changes = {}

    def train(self, checkpoint, step, stop):
        current, weights = checkpoint.current, self.strategy.weights
        if not changes:
            for name, value in current.items():
                is_real = value.dtype.kind == "f"
                changes[name] = change_of(number, name, value.shape) if is_real else 1
        # Weights travel as changes, and BatchNorm's statistics as they are.
        statistics = current.keys() - {field.name for field in weights}
        moved = {name: current[name] + changes[name] for name in statistics}
        return changes | moved | {TRAINING_FIT.name: np.zeros(2)}

    if case.work == "rounds":
        LocalWork._train = train
    count_as_encryption(case, AttemptRun, "_encrypt")
    count_as_encryption(case, Participant, "__init__", "start", "uploaded", "receive", "decrypt")
    count_as_encryption(case, Codec, "decode_field")
    parts.agent(settings, tell)
