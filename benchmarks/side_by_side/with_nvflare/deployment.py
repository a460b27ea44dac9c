"""A provisioned federation on loopback, with mutual TLS, started by its own kits' scripts."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from nvflare.fuel.flare_api.flare_api import new_secure_session
from nvflare.lighter.constants import CtxKey
from nvflare.lighter.impl.cert import CertBuilder
from nvflare.lighter.impl.he import HEBuilder
from nvflare.lighter.impl.signature import SignatureBuilder
from nvflare.lighter.impl.static_file import StaticFileBuilder
from nvflare.lighter.impl.workspace import WorkspaceBuilder
from nvflare.lighter.provision import prepare_project
from nvflare.lighter.provisioner import Provisioner
from safetensors.numpy import load_file, save_file

from side_by_side.case import Case
from side_by_side.with_nvflare.job import PATIENCE, encrypted_checkpoint, site_names

SERVER, ADMIN = "localhost", "admin@example.org"


def provision(case: Case) -> Path:
    # The admin has a port of its own, so that its polls are not counted as the silos' bytes.
    with socket.create_server(("127.0.0.1", 0)) as free:
        admin_port = free.getsockname()[1]
    participants = [
        {"name": SERVER, "type": "server", "fed_learn_port": case.port, "admin_port": admin_port},
        {"name": ADMIN, "type": "admin", "role": "project_admin"},
        *({"name": name, "type": "client"} for name in site_names(case)),
    ]
    participants = [participant | {"org": "example"} for participant in participants]
    project = prepare_project({"api_version": 3, "name": "kits", "participants": participants})
    builders = [WorkspaceBuilder(), StaticFileBuilder(config_folder="config")]
    builders += [HEBuilder()] if case.encrypted else []
    builders += [CertBuilder(), SignatureBuilder()]
    kits = Path(Provisioner(case.folder, builders).provision(project)[CtxKey.CURRENT_PROD_DIR])

    local = kits / SERVER / "local"
    resources = (local / "resources.json.default").read_text()
    (local / "resources.json").write_text(resources.replace("/tmp/nvflare", case.folder))
    return kits


@contextmanager
def processes(kits: Path):
    """Gives a function that starts a participant, and ends them all with their jobs."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "FL_LOG_LEVEL": "WARNING",  # The HE filters would log each tensor.
        "NVFLARE_STREAMING_READ_TIMEOUT": str(PATIENCE),
        "NVFLARE_STREAMING_ACK_WAIT": str(PATIENCE),
        "NVFLARE_STREAMING_ACK_PROGRESS_TIMEOUT": str(PATIENCE),
    }

    def start(name: str) -> subprocess.Popen:
        # TenSEAL prints a warning for every tensor that takes more than one ciphertext.
        with (kits / name / "output.txt").open("w") as output:
            command = [kits / name / "startup/sub_start.sh", "--once"]
            return subprocess.Popen(command, env=environment, stdout=output, cwd=kits / name)

    try:
        yield start
    finally:
        children = psutil.Process().children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, timeout=10)


def run_job(case: Case, kits: Path, job: Path):
    with processes(kits) as start:
        running = [start(SERVER)]

        def alive(*_) -> bool:
            if any(process.poll() is not None for process in running):
                sys.exit(f"An NVFlare process ended early: see the logs in {kits}")
            return True

        admin = new_secure_session(ADMIN, str(kits / ADMIN), timeout=120, command_timeout=PATIENCE)
        try:
            running += map(start, site_names(case))
            while alive() and len(admin.get_connected_client_list()) < case.silos:
                time.sleep(0.5)
            _, meta = admin.monitor_job_and_return_job_meta(admin.submit_job(str(job)), cb=alive)
        finally:
            admin.close()
    if meta["status"] != "FINISHED:COMPLETED":
        sys.exit(f"NVFlare's job ended as {meta['status']}: see the logs in {kits}")


def decrypt(case: Case, kits: Path):
    """The server's checkpoint is encrypted, and only a client's kit opens it."""
    import tenseal
    import torch  # Only now, or it would count in the rounds' memory.

    context = tenseal.context_from((kits / "silo-0/startup/client_context.tenseal").read_bytes())
    saved = torch.load(encrypted_checkpoint(case), weights_only=True)["model"]
    model = load_file(case.state)
    for name, value in model.items():
        flat = tenseal.ckks_vector_from(context, saved[name]).decrypt()
        model[name] = np.asarray(flat, np.float32).reshape(value.shape)
    save_file(model, case.result)


def deploy(case: Case, job: Path):
    kits = provision(case)
    run_job(case, kits, job)
    if case.encrypted:
        decrypt(case, kits)
