"""NVFlare's two FedAvg workflows, telling the stopwatch."""

from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.app_event_type import AppEventType
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.app_common.workflows.scatter_and_gather import ScatterAndGather
from safetensors.numpy import load_file, save_file

from side_by_side.case import Case


class Plain(FedAvg):
    """Overriding these two is FedAvg's documented, lighter alternative to a persistor."""

    def __init__(self, case_file: str, **kwargs):
        super().__init__(**kwargs)
        self.case = Case.load(case_file)

    def load_model(self):
        model = FLModel(params=load_file(self.case.state))
        self.case.mark_round()
        return model

    def save_model(self, model):
        save_file(model.params, self.case.result)
        self.case.mark_round()


class Encrypted(ScatterAndGather):
    def __init__(self, case_file: str, **kwargs):
        super().__init__(**kwargs)
        self.case = Case.load(case_file)

    def handle_event(self, event_type, fl_ctx):
        super().handle_event(event_type, fl_ctx)
        if event_type in (AppEventType.TRAINING_STARTED, AppEventType.ROUND_DONE):
            self.case.mark_round()
