"""One simulation, from the job file to the report."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedsilo.files import exclusively, write_file
from fedsilo.spec.quorum import Quorum
from fedsilo.spec.settings import WeightsSource
from fedsilo.spec.terms import Terms
from fedsilo_aggregator.models import START_FILE
from fedsilo_cli.report import render_report
from fedsilo_cli.simulation.display import Display
from fedsilo_cli.simulation.federation import Federation
from fedsilo_cli.simulation.processes import PARTS, Children
from fedsilo_cli.simulation.silos import Holdings
from fedsilo_cli.simulation.workspace import Workspace


@dataclass(frozen=True)
class Simulation:
    name: str
    terms: Terms
    holdings: Holdings
    workspace: Workspace
    cache: Path
    weights: WeightsSource
    synthetic: bool = False
    start: Path | None = None

    def run(self, *, compare: bool, fresh: bool) -> dict[str, Any]:
        began, workspace = time.monotonic(), self.workspace
        quorum = Quorum.of(len(self.holdings.silos), self.terms.secure_sum)
        with exclusively(workspace.work), Display() as display:
            display.doing("Finding the model's weights.")
            with Children(workspace.logs) as children:
                finder = children.start(
                    "weights", f"{PARTS}:fetch_weights", self.terms.model, self.weights
                )
                weights = finder.hear()
            federation, resumes = self.set_up(weights, fresh=fresh)
            if self.synthetic:
                display.say("These images are synthetic: the scores mean nothing clinically.")
            if resumes:
                display.say(f"Going on with the run in {workspace.out}.")
            display.say(str(quorum))
            labelled = [sample for sample in self.holdings.pooled() if sample.label]
            result = federation.run(labelled, weights, display)
            result["synthetic"] = self.synthetic
            if compare:
                runs = self._compare(weights, display)
                result["scores"] |= {
                    name: run["scores"] for name, run in runs.items() if run["scores"]
                }
                result["curves"] = {name: run["curve"] for name, run in runs.items()}
            result["seconds"] = max(result["seconds"], round(time.monotonic() - began, 3))
            content = json.dumps(result, indent=1, allow_nan=False)
            write_file(workspace.result, content.encode(), mode=0o644)
            write_file(workspace.report, render_report(result).encode(), mode=0o644)
        return result

    def set_up(self, weights: Path | None, *, fresh: bool) -> tuple[Federation, bool]:
        """Return the federation, and whether it goes on from an earlier start."""
        workspace = self.workspace
        uid, resumes = workspace.begin(
            self.name, self.terms, self.holdings, self.start, fresh=fresh
        )
        authority = workspace.issue_certificates(uid)
        workspace.weights.mkdir(exist_ok=True)
        if weights:
            link = workspace.weights / f"{self.terms.model.name}.safetensors"
            link.unlink(missing_ok=True)
            link.symlink_to(weights.absolute())
        return Federation(
            uid,
            self.name,
            self.terms,
            list(self.holdings.silos),
            workspace,
            self.cache,
            authority,
            self.start,
        ), resumes

    def _compare(self, weights: Path | None, display: Display) -> dict[str, Any]:
        display.say("Training on the pooled images, and at each silo alone, to compare.")
        total = (1 + len(self.holdings.silos)) * self.terms.rounds
        arguments = (
            self.terms,
            self.holdings,
            weights,
            self.workspace.aggregator / START_FILE,
            self.cache,
            self.workspace.baselines,
        )
        with Children(self.workspace.logs) as children:
            child = children.start("baselines", f"{PARTS}:baselines", *arguments)
            while isinstance(told := child.hear(), int):
                display.doing("Training the models to compare with.", told, total)
        runs: dict[str, Any] = told
        return runs
