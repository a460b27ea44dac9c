"""The output folder. All that is needed to resume is in its work/ folder."""

import json
import shutil
import uuid
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainSerializer, ValidationError

from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Split
from fedsilo.digests import digest, file_digest
from fedsilo.errors import FedsiloError
from fedsilo.files import is_present, write_file
from fedsilo.identity.authority import Authority
from fedsilo.identity.principal import Role
from fedsilo.learning.release import CONFIG_FILE, RESULT_FILE, WEIGHTS_FILE
from fedsilo.spec.base import Typed
from fedsilo.spec.stored_terms import dump_terms, load_terms
from fedsilo.spec.terms import Terms
from fedsilo_aggregator.record import Record
from fedsilo_cli.simulation.silos import Holdings

HOST = "127.0.0.1"
LIFETIME = timedelta(days=365)


class _Run(Typed):
    format_version: Literal[1, 2] = 2
    uid: str
    name: str
    terms: Annotated[
        Terms,
        BeforeValidator(
            lambda given: given if isinstance(given, Terms) else load_terms(given, "The run")
        ),
        PlainSerializer(lambda terms: json.loads(dump_terms(terms))),
    ]
    data: str
    """A digest of which image is where."""

    other_inputs: str | None = None
    """A digest of the magnifications and the starting model. Format 1 lacks it."""


class Workspace:
    def __init__(self, out: Path) -> None:
        self.out = out.absolute()
        self.model = self.out / "model"
        self.report = self.out / "report.html"
        self.result = self.out / RESULT_FILE
        self.work = self.out / "work"
        self.logs = self.work / "logs"
        self.weights = self.work / "weights"
        self.baselines = self.work / "baselines"
        self.aggregator = self.work / "aggregator"
        self.coordinator_set = self.work / "coordinator.csv"
        self._run = self.work / "run.json"

    def silo(self, name: str) -> Path:
        return self.work / "silos" / name

    def manifest(self, name: str) -> Path:
        return self.silo(name) / "images.csv"

    def credentials(self, role: Role) -> Path:
        return self.work / "credentials" / role

    def begin(
        self, name: str, terms: Terms, holdings: Holdings, start: Path | None, *, fresh: bool
    ) -> tuple[str, bool]:
        """Return the job's id, and whether this goes on from an earlier start."""
        silos = holdings.silos
        data = digest(
            *(
                digest(silo, s.path, s.digest, str(s.label), s.patient, str(s.split))
                for silo, samples in [*silos.items(), ("", holdings.coordinator)]
                for s in samples
            )
        )
        everything = holdings.pooled()
        others = digest(
            file_digest(start / WEIGHTS_FILE) if start else b"",
            *(str(sample.magnification) for sample in everything),
        )
        run = _Run(
            uid=str(uuid.uuid4()),
            name=name,
            terms=terms,
            data=data.hex(),
            other_inputs=others.hex(),
        )
        if not fresh and (uid := self._resumable(run)):
            return uid, True
        self._clear()
        for silo, samples in silos.items():
            write_manifest(self.manifest(silo), samples)
        if holdings.coordinator:
            write_manifest(self.coordinator_set, holdings.coordinator)
        test = [sample for sample in everything if sample.split is Split.TEST]
        if test:
            write_manifest(self.work / "test.csv", test)
        write_file(self._run, run.model_dump_json(indent=1).encode())
        return run.uid, False

    def issue_certificates(self, uid: str) -> Authority:
        """From a CA that is new at each start, and whose key is never written down."""
        authority = Authority.create()
        for role, name in ((Role.HUB, "hub"), (Role.AGGREGATOR, uid), (Role.COORDINATOR, "fedctl")):
            authority.issue(role, name, LIFETIME, [HOST]).write(self.credentials(role))
        return authority

    def _resumable(self, run: _Run) -> str | None:
        fix = "Choose another --out, or pass --fresh to replace it."
        if not is_present(self._run):
            if taken := [p.name for p in (self.model, self.report, self.result) if is_present(p)]:
                raise FedsiloError(f"{self.out} already holds {taken[0]}. {fix}")
            return None
        try:
            earlier = _Run.model_validate_json(self._run.read_bytes())
        except ValidationError:
            raise FedsiloError(f"{self._run} is damaged, or from a newer fedsilo. {fix}") from None
        is_same_job = (earlier.name, dump_terms(earlier.terms)) == (run.name, dump_terms(run.terms))
        is_same_data = earlier.data == run.data and earlier.other_inputs in (None, run.other_inputs)
        if is_same_job and is_same_data:
            return earlier.uid
        if not is_present(self.result) and not Record.load(self.aggregator, earlier.uid).rounds:
            # It trained nothing, so nothing is lost.
            return None
        what = "data set or starting model"
        if not is_same_job:
            before, now = (
                {"name": each.name, **each.terms.model_dump(mode="json")} for each in (earlier, run)
            )
            what = f"job or seed. It has {', '.join(_differences(before, now))}"
        raise FedsiloError(f"{self.out} holds a run with a different {what}. {fix}")

    def _clear(self) -> None:
        """Only what an earlier run wrote."""
        self._run.unlink(missing_ok=True)
        for name in ("aggregator", "baselines", "credentials", "silos", "weights"):
            shutil.rmtree(self.work / name, ignore_errors=True)
        for path in (self.report, self.result, self.work / "test.csv", self.coordinator_set):
            path.unlink(missing_ok=True)
        for name in (WEIGHTS_FILE, CONFIG_FILE):
            (self.model / name).unlink(missing_ok=True)


def _differences(before: object, now: object, path: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key, value in before.items():
            yield from _differences(value, now.get(key), f"{path}.{key}")
    elif before != now:
        yield f"{path[1:]}: {json.dumps(before)}"
