"""A federation of real processes on loopback, with handles to break each part."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from fedsilo.audit import AUDIT_FILE, verified_entries
from fedsilo.data.check import check_data
from fedsilo.data.source import DataSource
from fedsilo.learning.release import digest_of_model
from fedsilo.secure_sum.layout import Encoding
from fedsilo.spec.settings import WeightsSource
from fedsilo.strategies.checkpoint import Checkpoint
from fedsilo.wire.clients import CoordinatorClient
from fedsilo_agent.folder import JobFolder
from fedsilo_aggregator.record import Record
from fedsilo_cli.simulation.processes import Children, warm_up
from fedsilo_cli.simulation.run import Simulation
from fedsilo_cli.simulation.silos import DataOptions, make_holdings
from fedsilo_cli.simulation.workspace import LIFETIME, Workspace
from live.link import Link

PATIENCE = int(os.environ.get("FEDSILO_TEST_PATIENCE", "120"))


class Live:
    def __init__(
        self,
        folder,
        data,
        terms,
        silos=4,
        *,
        weights=None,
        absence=1.5,
        lifetime=LIFETIME,
        **dealing,
    ):
        warm_up()
        self.folder, self.terms, self.lifetime, self.absence = folder, terms, lifetime, absence
        self.holdings = make_holdings(
            DataOptions(data, silos, None, {}, None, **dealing),
            terms,
            lambda path, _: check_data(DataSource(path=path), terms.classes).samples,
        )
        self.silos = self.holdings.silos
        self.names = list(self.silos)
        self.workspace = Workspace(folder / "out")
        simulation = Simulation(
            "study", terms, self.holdings, self.workspace, folder / "cache", WeightsSource()
        )
        self.federation, _ = simulation.set_up(weights, fresh=False)
        self.hooks = {name: [] for name in ("aggregator", "hub", *self.names)}
        self.settings, self.links, self.running = {}, {}, {}
        self.ports = {"aggregator": 0, "hub": 0}
        self.progress = None
        self.is_spying = True
        self.farewell = None
        self._stack = ExitStack()
        self._children = self._stack.enter_context(Children(self.workspace.logs))

    def __enter__(self):
        return self

    def __exit__(self, *fault):
        self._stack.close()

    def start_coordinator(self, standalone_aggregator=False):
        self._start_aggregator_program() if standalone_aggregator else self.start("aggregator")
        self.start("hub")
        for name in self.names:
            self.links[name] = Link(self.ports["hub"])
            self._stack.callback(self.links[name].close)
            self.settings[name] = self.federation.invite(name, self.links[name].port)
        self._watch()
        return self

    def start_all(self, **options):
        self.start_coordinator(**options)
        for name in self.names:
            self.start(name)
        return self

    def configure(self, name, **changes):
        settings = self.settings[name]
        self.settings[name] = type(settings).model_validate(
            settings.model_dump(by_alias=False) | changes
        )

    def settings_file(self, name):
        path = self.folder / f"{name}.yaml"
        path.write_text(self.settings[name].model_dump_json())
        return path

    def start(self, name):
        """Hooks serve one life of the process."""
        hooks, self.hooks[name] = self.hooks[name], []
        federation = self.federation
        if name == "aggregator":
            settings = federation.aggregator_settings(self.ports[name])
            waits = {
                "absence_seconds": self.absence,
                "farewell_seconds": self.farewell or self.absence,
            }
            part, arguments = name, [settings.model_copy(update=waits)]
        elif name == "hub":
            ports = self.ports["aggregator"], self.ports[name]
            part, arguments = name, federation.hub_arguments(*ports, self.lifetime)
        else:
            hooks = [*hooks, *[("spy", self.folder / "spy" / name)] * self.is_spying]
            part, arguments = "agent", [self.settings[name]]
        self.running[name] = self._children.start(name, "live.hooks:run", part, hooks, *arguments)
        if name in self.ports:
            self.ports[name] = self.running[name].hear()

    def kill(self, name):
        self.running[name].kill()

    def is_dead(self, name):
        return not self.running[name].process.is_alive()

    def hold(self, name, round_number):
        """Returns the gate: the silo's training goes on once that file exists."""
        gate = self.folder / f"gate-{name}-{round_number}"
        self.hooks[name].append(("hold", round_number, gate))
        return gate

    def wait_at(self, gate):
        self.wait(gate.with_suffix(".reached").exists)

    def wait(self, condition, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, f"{self.progress}\n{self._log_tails()}"
            time.sleep(0.02)
        return found

    def wait_for_phase(self, phase):
        return self.wait(lambda: self.progress and self.progress.phase == phase and self.progress)

    def wait_for_state(self, name, state):
        def found():
            silos = self.progress.silos if self.progress else []
            return next((s for s in silos if (s.name, s.state) == (name, state)), None)

        return self.wait(found)

    def finish(self, phase="Succeeded", seconds=PATIENCE):
        self.wait(lambda: self.progress and self.progress.phase.is_final, seconds)
        assert self.progress.phase == phase, self.progress.message
        path = self.workspace.aggregator / "model" / "result.json"
        return json.loads(path.read_text()) if path.exists() else None

    def record(self):
        return Record.load(self.workspace.aggregator, self.federation.uid)

    def job_folder(self, name):
        return JobFolder(self.workspace.silo(name), self.federation.uid)

    def log(self, name):
        path = self.workspace.logs / f"{name}.log"
        return path.read_text() if path.exists() else ""

    def audit(self, name, event):
        folder = self.workspace.aggregator if name == "aggregator" else self.workspace.silo(name)
        return [entry for entry in verified_entries(folder / AUDIT_FILE) if entry["event"] == event]

    def model(self):
        return load_file(self.workspace.aggregator / "model" / "model.safetensors")

    def steps_worked(self, name):
        return [int(step) for step in (self.folder / "spy" / name / "worked").read_text().split()]

    def worst_round_error(self):
        """How far any certified round is from the plaintext average over its contributors."""
        spied = self.folder / "spy"
        weights = {silo.name: silo.images for silo in self.progress.silos}
        certified = {
            int(e["step"].split()[1]): e
            for e in self.audit("aggregator", "certified")
            if e["step"].startswith("round")
        }
        checkpoints = {
            path.name.removeprefix("checkpoint-"): path for path in spied.glob("*/checkpoint-*")
        }
        worst = 0
        for done in self.record().rounds:
            entry, sent = certified[done.round], []
            after = Checkpoint.load(checkpoints[entry["checkpoint"]])
            for name in done.contributors:
                (path,) = (spied / name).glob(f"contribution-{2 * done.round - 1}-*")
                sent.append(load_file(path))
            before = Checkpoint.load(checkpoints[path.name.rpartition("-")[2]])
            for field in after.notes.census.trained:
                arrays = [values[field.name].astype(np.float64) for values in sent]
                mean = np.average(
                    arrays, axis=0, weights=[weights[name] for name in done.contributors]
                )
                mean = (
                    mean + before.current[field.name] if field.encoding is Encoding.CHANGE else mean
                )
                got = after.current[field.name]
                expected = (np.rint(mean) if got.dtype.kind == "i" else mean).astype(got.dtype)
                # Beyond the last place of a float32, or a tie in rounding a count of batches.
                slack = (
                    np.spacing(np.abs(expected))
                    if got.dtype.kind == "f"
                    else abs(mean % 1 - 0.5) < 1e-6
                )
                worst = max(worst, (np.abs(got.astype(np.float64) - expected) - slack).max())
        return worst

    def assert_sound(self):
        assert self.worst_round_error() < 2e-6
        for name in self.names:
            worked = self.steps_worked(name)
            assert len(worked) == len(set(worked)), f"{name} redid finished work: {worked}"

    def kept_model_digest(self, name):
        trained = {field.name for field in self.record().census.trained}
        return digest_of_model(
            load_file(self.job_folder(name).model / "model.safetensors"), trained
        ).hex()

    def _start_aggregator_program(self):
        path, log = self.folder / "aggregator.yaml", self.workspace.logs / "aggregator.log"
        path.write_text(self.federation.aggregator_settings().model_dump_json())
        command = [Path(sys.executable).with_name("fedsilo-aggregator"), path]
        with log.open("w") as file:
            self.aggregator_program = self._stack.enter_context(
                subprocess.Popen(command, stderr=file)
            )
        self._stack.callback(self.aggregator_program.kill)
        listening = self.wait(lambda: re.search(r"on port (\d+)", log.read_text()))
        self.ports["aggregator"] = int(listening[1])

    def _log_tails(self):
        return "\n".join(
            f"--- {p.name}\n{p.read_text()[-1500:]}" for p in self.workspace.logs.iterdir()
        )

    def _watch(self):
        async def follow():
            connection = self.federation.coordinator(self.ports["aggregator"])
            try:
                async for self.progress in CoordinatorClient(connection).watch(lambda _: None):
                    pass
            finally:
                await connection.close()

        def run():
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
            loop.run_until_complete(loop.shutdown_asyncgens())

        loop = asyncio.new_event_loop()
        task = loop.create_task(follow())
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(loop.call_soon_threadsafe, task.cancel)
