"""The Flower App for `rounds` without encryption."""

from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from side_by_side.case import weight_of
from side_by_side.with_flower import stand_in
from side_by_side.with_flower.averaging import average, reply, to_tensors

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid, context):
    case = stand_in.current_case()
    stand_in.await_silos(case, grid)
    final = average(case, grid, {"model": stand_in.load_model(case)})
    stand_in.save_model(case, final["model"])


@client.train()
def train(message, context):
    silo = context.node_config["partition-id"]
    model = to_tensors(message.content["arrays"])["model"]
    return reply(message, {"model": stand_in.trained(silo, model)}, weight_of(silo))
