import os
import subprocess
import sys
from pathlib import Path

from side_by_side.case import Case
from side_by_side.with_nvflare.job import site_names, write_job


def simulate(case: Case, job: Path):
    # With fewer threads than sites, the simulator starts a new process for every task.
    # Those processes fill the cores, so torch's own threads would only contend.
    command = [sys.executable, "-m", "nvflare.private.fed.app.simulator.simulator", job]
    command += ["--workspace", Path(case.folder, "simulator"), "--log_config", "WARNING"]
    command += ["--clients", ",".join(site_names(case)), "--threads", str(case.silos)]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)


def main(case_file: Path):
    case = Case.load(case_file)
    # NVFlare's processes change directory.
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[2])
    job = write_job(case, case_file)
    if case.work == "recipe":
        simulate(case, job)
    else:
        from side_by_side.with_nvflare.deployment import deploy  # The simulator is spared this.

        deploy(case, job)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
