"""Filling the report's template from result.json."""

from collections import Counter
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedsilo_cli.report import charts, tables, trust
from fedsilo_cli.report.tables import counted

Result = dict[str, Any]


def render_report(result: Result) -> str:
    environment = Environment(
        loader=PackageLoader("fedsilo_cli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(tables=tables, trust=trust, counted=counted)
    runs = tables.scored_runs(result.get("scores") or {})
    recorded = {"federated": result["rounds"], **(result.get("curves") or {})}
    histories = {run: recorded[run] for run in tables.RUNS if recorded.get(run)}
    classes, kept = result["spec"]["classes"], result.get("modelRound")
    return environment.get_template("report.html").render(
        result=result,
        runs=runs,
        titled=tables.titled(runs),
        trains=bool(result["spec"]["rounds"]),
        federated=runs.get("federated"),
        job=_job_facts(result),
        traffic=_traffic_facts(result),
        learning_curves=charts.learning_curves(histories, kept),
        sensitivity_curves=charts.sensitivity_curves(histories, classes, kept),
        loss_curves=charts.loss_curves(histories, kept),
        pseudo_label_curves=charts.pseudo_label_curves(histories, classes, kept),
        reliability_diagrams=charts.reliability_diagrams(runs),
        roc_curves=charts.roc_curves(runs) if runs else [],
        rounds_joined=Counter(name for entry in result["rounds"] for name in entry["contributors"]),
    )


def _job_facts(result: Result) -> dict[str, str]:
    spec = result["spec"]
    model, training = spec["model"], spec.get("training") or {}
    strategy = (spec.get("strategy") or {}).get("name")
    facts = {
        "Data set": spec["dataset"],
        "Classes": len(spec["classes"]),
        "Model": model["name"],
        "Starting model": model.get("startFrom"),
    }
    if spec["rounds"]:
        facts |= {
            "Layers trained": model.get("train"),
            "Strategy": strategy,
            "Class balance": {True: "on", False: "off"}.get(training.get("classBalance", "")),
            "Rounds done": f"{len(result['rounds'])} of {spec['rounds']}",
            "Model kept from round": result.get("modelRound"),
        }
    if spec["rounds"] and strategy != "closed-form":
        facts |= {
            "Local epochs": (epochs := training.get("localEpochs")) and f"{epochs:g}",
            "Batch size": training.get("batchSize"),
            "Learning rate": training.get("learningRate"),
        }
    facts |= {"Seed": result.get("seed"), "Time": _duration(result["seconds"])}
    return {label: str(value) for label, value in facts.items() if value is not None}


def _traffic_facts(result: Result) -> dict[str, str]:
    facts = {"Numbers in an update": tables.whole(result["values"])} if result["rounds"] else {}
    for label, key, show in (
        ("Sent by a silo in a round", "bytesUpPerSilo", _size),
        ("Received by a silo in a round", "bytesDownPerSilo", _size),
        ("Time for a round", "seconds", _duration),
    ):
        if values := [entry[key] for entry in result["rounds"] if entry.get(key) is not None]:
            facts[label] = show(fmean(values))
    if retried := sum(entry.get("attempts", 1) > 1 for entry in result["rounds"]):
        facts["Rounds that were retried"] = str(retried)
    return facts


def _size(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return counted(round(count), "byte")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
