"""The Flower App for `rounds` with SecAgg+, which needs the legacy API, as in Flower's example."""

from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_PARAMS_RECORD
from flwr.serverapp import ServerApp

from side_by_side.case import weight_of
from side_by_side.with_flower import stand_in


class Silo(NumPyClient):
    def __init__(self, silo: int):
        self.silo = silo

    def fit(self, parameters, config):
        return [stand_in.trained(self.silo, parameters[0])], weight_of(self.silo), {}


class InFloat32(FedAvg):
    """SecAgg+ leaves the model in float64, which would double every download."""

    def aggregate_fit(self, *arguments):
        parameters, metrics = super().aggregate_fit(*arguments)
        arrays = [array.astype("float32") for array in parameters_to_ndarrays(parameters)]
        return ndarrays_to_parameters(arrays), metrics


def client_fn(context):
    return Silo(context.node_config["partition-id"]).to_client()


server = ServerApp()
client = ClientApp(client_fn, mods=[secaggplus_mod])


@server.main()
def main(grid, context):
    case = stand_in.current_case()
    model = stand_in.load_model(case)
    strategy = InFloat32(
        fraction_evaluate=0.0,
        min_fit_clients=case.silos,
        min_available_clients=case.silos,
        initial_parameters=ndarrays_to_parameters([model]),
        fit_metrics_aggregation_fn=lambda metrics: {"silos": len(metrics)},
    )
    secure_sum = SecAggPlusWorkflow(
        num_shares=1.0,  # All silos.
        reconstruction_threshold=2 * case.silos // 3 + 1,
        max_weight=float(max(map(weight_of, range(case.silos)))),
        # The default, unless that would clip the model.
        clipping_range=max(8.0, float(abs(model).max()) + 1),
    )
    summed = []

    def fit(grid, context):
        if not summed:
            case.mark_round()
        secure_sum(grid, context)
        # The workflow only logs a round that it gave up, or summed without some silos.
        summed.append((len(summed) + 1, case.silos))
        if context.history.metrics_distributed_fit.get("silos") != summed:
            raise RuntimeError(f"A silo failed in round {len(summed)}")
        case.mark_round()

    context = LegacyContext(context, ServerConfig(case.rounds), strategy)
    stand_in.await_silos(case, grid)
    DefaultWorkflow(fit)(grid, context)
    [final] = context.state.array_records[MAIN_PARAMS_RECORD].to_numpy_ndarrays()
    stand_in.save_model(case, final)
