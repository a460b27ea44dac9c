"""`rounds`: a SuperLink and a SuperNode for each silo, with TLS, and `flwr run`."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import tomli_w

from side_by_side.with_flower.stand_in import draw_changes

HOST = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def write_toml(path: Path, content: dict) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(tomli_w.dumps(content))


def write_app(case, folder: Path) -> None:
    module = f"{__package__}.secure_app"
    components = {"serverapp": f"{module}:server", "clientapp": f"{module}:client"}
    project = {"name": "rounds", "version": "1.0.0", "description": "", "license": "Apache-2.0"}
    tool = {"flwr": {"app": {"publisher": "fedsilo", "components": components}}}
    write_toml(folder / "pyproject.toml", {"project": project, "tool": tool})


def make_certificate(certificate: Path, key: Path) -> None:
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ["-subj", "/CN=superlink", "-addext", f"subjectAltName=IP:{HOST}"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)


def run(case) -> None:
    folder, address = Path(case.folder).resolve(), f"{HOST}:{case.port}"
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    make_certificate(certificate, key)
    draw_changes(case)
    write_app(case, folder / "app")
    write_toml(
        Path(os.environ["FLWR_HOME"], "config.toml"),
        {"superlink": {"bench": {"address": address, "root-certificates": str(certificate)}}},
    )
    # Flower starts its own commands by name.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    services = []

    def start(command: str, port: int, *options, **environment) -> None:
        arguments = [command, f"--host={HOST}", f"--port={port}", *options]
        services.append(subprocess.Popen(arguments, env=os.environ | environment))

    def wait_until(done) -> None:
        while not done():
            for service in services:
                if service.poll() is not None:
                    sys.exit(f"{service.args[0]} ended with status {service.returncode}")
            time.sleep(0.2)

    start(
        "flower-superlink",
        case.port,
        f"--ssl-ca-certfile={certificate}",
        f"--ssl-certfile={certificate}",
        f"--ssl-keyfile={key}",
    )
    wait_until(lambda: listens(case.port))
    for silo, port in enumerate(free_ports(case.silos)):
        start(
            "flower-supernode",
            port,
            f"--superlink={address}",
            f"--root-certificates={certificate}",
            f"--node-config=partition-id={silo}",
            # The one wait that is a setting, 1 s by default. A poll costs CPU: 20 a second in all.
            FLWR_SUPEREXEC_TASK_POLL_INTERVAL=str(min(1, case.silos / 20)),
        )
    submitted = subprocess.Popen(["flwr", "run", folder / "app", "bench", "--stream"])
    wait_until(lambda: submitted.poll() is not None)
