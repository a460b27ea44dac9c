"""A silo's work, as executors: the Client API would add fixed polls of 0.5 s on either side."""

import numpy as np
from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.executor import Executor
from safetensors.numpy import load_file

from side_by_side.case import Case, change_of, weight_of


class Silo(Executor):
    def __init__(self, case_file: str):
        super().__init__()
        self.case, self.weight = Case.load(case_file), None

    def execute(self, task_name, shareable, fl_ctx, abort_signal):
        if self.weight is None:
            self.weight = self.prepare(fl_ctx.get_identity_name())
        trained = self.train(from_shareable(shareable).data)
        meta = {MetaKey.NUM_STEPS_CURRENT_ROUND: self.weight}
        return DXO(DataKind.WEIGHTS, trained, meta).to_shareable()


class StandIn(Silo):
    def prepare(self, site: str) -> int:
        silo, state = int(site.removeprefix("silo-")), load_file(self.case.state)
        self.changes = {name: change_of(silo, name, value.shape) for name, value in state.items()}
        return weight_of(silo)

    def train(self, model: dict) -> dict:
        # The decryptor gives flat lists.
        return {
            name: np.asarray(model[name], np.float32).reshape(change.shape) + change
            for name, change in self.changes.items()
        }


class Training(Silo):
    def prepare(self, site: str) -> int:
        from side_by_side.plain_training import Site  # StandIn is spared torch.

        self.site = Site(self.case, site)
        return len(self.site)

    def train(self, model: dict) -> dict:
        return self.site.train(model)
