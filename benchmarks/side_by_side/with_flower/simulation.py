"""`recipe`: paper 1's job in Flower's simulation runtime."""

import os
from functools import cache
from pathlib import Path

from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation
from safetensors.numpy import load_file, save_file

from side_by_side.with_flower.averaging import average, reply, to_tensors


@cache
def site_of(case, silo: int):
    """Kept for as long as Ray's worker lives, so that later rounds load no backbone."""
    from side_by_side.plain_training import Site  # Only the workers need torch.

    return Site(case, f"silo-{silo}")


def keep_ray_on_loopback(folder: Path) -> dict:
    """Returns arguments for `ray.init`. Ray must not have been imported yet."""
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    os.environ |= {
        "HF_HUB_OFFLINE": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this makes Ray use 127.0.0.1, and not look for its address via 8.8.8.8.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "HOME": str(folder),
    }
    # Without this file in HOME, Ray asks the clouds' metadata servers even with usage stats off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "address": "local",
        "include_dashboard": False,
        "resources": {"TPU": 0},  # Finding one would also lead to a metadata server.
        # A short name for the folder, since the paths of Ray's sockets are limited to 107 bytes.
        "_temp_dir": f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}/ray",
    }


def run(case) -> None:
    server, client = ServerApp(), ClientApp()

    @server.main()
    def main(grid, context):
        save_file(average(case, grid, load_file(case.state)), case.result)

    @client.train()
    def train(message, context):
        site = site_of(case, context.node_config["partition-id"])
        return reply(message, site.train(to_tensors(message.content["arrays"])), len(site))

    backend = {
        "init_args": keep_ray_on_loopback(Path(case.folder).resolve()),
        # A silo on each core, where the default is two cores a silo.
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
    }
    # Deprecated for `flwr run`, which starts a SuperLink and two more processes to do the same.
    run_simulation(server, client, case.silos, backend_config=backend)
