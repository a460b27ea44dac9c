"""Jobs and silos on one screen."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fedsilo.cluster.kinds import (
    Object,
    job_status,
    name_of,
    portal_name,
    service_status,
    silo_status,
)
from fedsilo.spec.progress import Phase, SiloProgress, SiloState
from fedsilo.spec.quorum import Quorum
from fedsilo.spec.status import JobStatus, SiloPhase, now
from fedsilo.wording import printable
from fedsilo_cli.output import console

_AMPLE_WIDTH = 10_000
_SCORES = {"accuracy": "accuracy", "balancedAccuracy": "balanced accuracy", "auc": "AUC"}
_STYLES: dict[str, str] = {
    **dict.fromkeys((Phase.SUCCEEDED, SiloState.DONE, SiloPhase.CONNECTED), "green"),
    **dict.fromkeys((Phase.WAITING, Phase.ENDED_EARLY, SiloState.AWAITING_APPROVAL), "yellow"),
    **dict.fromkeys((SiloState.OFFLINE, SiloState.SITTING_OUT, SiloPhase.EXPIRED), "yellow"),
    **dict.fromkeys((Phase.FAILED, SiloState.BLOCKED, SiloState.REJECTED), "red"),
}
_HOSPITAL_MUST_ACT = (
    SiloState.AWAITING_APPROVAL,
    SiloState.BLOCKED,
    SiloState.OFFLINE,
    SiloState.REJECTED,
)


def print_whole(view: RenderableType) -> None:
    """However narrow the terminal, as a cut name or fingerprint would be a wrong one."""
    for line in console.render_lines(view, console.options.update_width(_AMPLE_WIDTH), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def duration(seconds: float) -> str:
    """As kubectl shows ages: 45s, 12m, 3h, 40d."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def age(moment: datetime | str) -> str:
    then = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return duration((now() - then).total_seconds())


def scores_line(scores: Mapping[str, float]) -> str:
    return ", ".join(
        f"{label} {scores[key]:{'.3f' if key == 'auc' else '.1%'}}"
        for key, label in _SCORES.items()
        if key in scores
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Only the last column wraps."""
    shown = Table(box=None, pad_edge=False, show_header=any(header))
    for number, heading in enumerate(header, 1):
        shown.add_column(heading, no_wrap=number < len(header), overflow="fold")
    for first, *rest in rows:
        shown.add_row(Text(first), *(Text(printable(cell), _STYLES.get(cell, "")) for cell in rest))
    return shown


def jobs_table(jobs: Sequence[Object]) -> Table:
    def row(job: Object) -> list[str]:
        status = job_status(job)
        return [
            name_of(job),
            status.phase,
            f"{status.round}/{job['spec'].get('rounds', status.rounds)}",
            str(len(status.members)) if status.members else "",
            age(job["metadata"]["creationTimestamp"]),
            scores_line(status.test) or status.message,
        ]

    return table(["NAME", "PHASE", "ROUND", "SILOS", "AGE", "STATUS"], map(row, jobs))


def silos_table(silos: Sequence[Object]) -> Table:
    def row(silo: Object) -> list[str]:
        status, labels = silo_status(silo), silo["metadata"].get("labels", {})
        left = status.certificate and (status.certificate.expires - now()).total_seconds()
        return [
            name_of(silo),
            "managed" if "managed" in silo["spec"] else "remote",
            status.phase,
            status.fingerprint or "",
            duration(left) if left else "",
            ",".join(f"{key}={value}" for key, value in labels.items()),
        ]

    return table(["NAME", "KIND", "PHASE", "FINGERPRINT", "EXPIRES", "LABELS"], map(row, silos))


def job_view(job: Object, namespace: str) -> RenderableType:
    status, spec, name = job_status(job), job["spec"], name_of(job)
    progress = f"{status.round} of {spec.get('rounds', status.rounds)}"
    if status.seconds_left is not None:
        progress += f", about {duration(status.seconds_left)} left"
    if status.train_loss is not None:
        progress += f", training loss {status.train_loss:.4f}"
    is_stale = 0 < status.observed_generation < job["metadata"]["generation"]
    trained = f" ({spec['model']['train']})" if "train" in spec["model"] else ""
    facts = {
        "Job": f"{name}: {spec['model']['name']}{trained} on {spec['dataset']}",
        "Phase": status.phase.value,
        "Status": status.message,
        "Note": "The operator has not seen the latest change yet." if is_stale else "",
        "Round": progress,
        "Validation": scores_line(status.validation),
        "Test": scores_line(status.test),
        "Privacy": status.quorum and str(Quorum(status.quorum.members, status.quorum.threshold)),
        "Charter": (status.charter or "")[:16],
        "Must act": _who_must_act(status),
        "Model": status.model and f"fedctl model pull {name} -n {namespace} --out {name}",
    }
    parts = [table(["", ""], ([label, fact] for label, fact in facts.items() if fact))]
    if status.silos:
        parts.append(table(["\nSILO", "\nSTATE", "\nIMAGES", "\nNOTE"], map(_member, status.silos)))
    elif status.members:
        parts.append(table(["\nSILOS"], [[", ".join(status.members)]]))
    return Group(*parts)


def service_view(service: Object) -> RenderableType:
    status = service_status(service)
    outlook = next((one for one in status.conditions if one.type == "Retraining"), None)
    facts = {
        "Service": name_of(service),
        "Phase": status.phase.value,
        "Status": status.message,
        "Portal": f"the Service {portal_name(service)}",
        "Retraining": outlook and outlook.message,
        "Rollback to": status.earlier_models[-1] if status.earlier_models else "",
    }
    parts = [table(["", ""], ([label, fact] for label, fact in facts.items() if fact))]
    if status.history:
        rows = ([old.job, age(old.time), old.outcome, old.message] for old in status.history)
        parts.append(table(["\nRETRAINING", "\nAGE", "\nOUTCOME", "\nWHY"], rows))
    return Group(*parts)


def _member(silo: SiloProgress) -> list[str]:
    return [silo.name, silo.state, f"{silo.images:,}" if silo.images else "", silo.message]


def _who_must_act(status: JobStatus) -> str:
    if status.phase.is_final:
        return ""
    if status.phase is Phase.SUSPENDED or status.is_held_up:
        return "the coordinator"
    return ", ".join(silo.name for silo in status.silos if silo.state in _HOSPITAL_MUST_ACT)
