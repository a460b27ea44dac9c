"""Starting an agent's ranks under torchrun, and joining them up."""

import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import NoReturn

import torch
from torch import distributed

from fedsilo.errors import FedsiloError
from fedsilo.spec.settings import AgentSettings

# Long enough to build the largest model and send it.
PATIENCE = timedelta(minutes=10)

_MEETING_FILE = "FEDSILO_RANKS_FILE"


def is_follower() -> bool:
    return distributed.is_torchelastic_launched() and os.environ["RANK"] != "0"


def start_ranks(settings: AgentSettings) -> None:
    """Comes back only in the process that is to be the agent."""
    if distributed.is_torchelastic_launched():
        join_ranks()
    elif settings.ranks > 1:
        _become_torchrun(settings)


def join_ranks() -> None:
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if count == 1:
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group(
        "nccl" if torch.cuda.is_available() else "gloo",
        init_method=os.environ.get(_MEETING_FILE, "env://"),
        timeout=PATIENCE,
        rank=rank,
        world_size=count,
    )


def _become_torchrun(settings: AgentSettings) -> NoReturn:
    if 0 < (gpus := torch.cuda.device_count()) < settings.ranks:
        raise FedsiloError(f"ranks: {settings.ranks} need a GPU each, and this machine has {gpus}.")
    # They meet in files. torchrun's own server would listen on every interface, with no password.
    folder = Path(tempfile.mkdtemp(prefix="fedsilo-ranks-"))
    environment = {
        _MEETING_FILE: (folder / "ranks").as_uri(),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "OMP_NUM_THREADS": str(settings.threads or torch.get_num_threads()),
    }
    options = [
        f"--nproc-per-node={settings.ranks}",
        "--local-addr=127.0.0.1",
        "--rdzv-backend=c10d",
        "--rdzv-conf=store_type=file",
        f"--rdzv-endpoint={folder / 'torchrun'}",
        f"--log-dir={folder}",
        "--no-python",
    ]
    command = [sys.executable, "-m", "torch.distributed.run", *options, sys.executable]
    os.execve(sys.executable, [*command, *sys.orig_argv[1:]], os.environ | environment)
