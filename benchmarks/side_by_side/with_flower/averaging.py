"""FedAvg over all silos in the Message API, as in Flower's quickstarts."""

from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg


class FedAvgOfAll(FedAvg):
    """FedAvg carries on without a silo that failed, which would be less work."""

    def aggregate_train(self, server_round, replies):
        replies = list(replies)
        if sum(reply.has_content() for reply in replies) < self.min_train_nodes:
            raise RuntimeError(f"A silo failed in round {server_round}")
        return super().aggregate_train(server_round, replies)


def to_record(tensors: dict) -> ArrayRecord:
    return ArrayRecord({name: Array(tensor) for name, tensor in tensors.items()})


def to_tensors(record: ArrayRecord) -> dict:
    return {name: array.numpy() for name, array in record.items()}


def reply(message: Message, tensors: dict, weight: int) -> Message:
    content = {"arrays": to_record(tensors), "metrics": MetricRecord({"num-examples": weight})}
    return Message(RecordDict(content), reply_to=message)


def average(case, grid, tensors: dict) -> dict:
    strategy = FedAvgOfAll(
        fraction_evaluate=0.0, min_train_nodes=case.silos, min_available_nodes=case.silos
    )
    result = strategy.start(
        grid,
        to_record(tensors),
        case.rounds,
        timeout=None,
        evaluate_fn=lambda *_: case.mark_round(),  # Called before round 1 and after each round.
    )
    return to_tensors(result.arrays)
