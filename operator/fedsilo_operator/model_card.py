"""The page that travels with a stored model: what it is for, and what its scores rest on."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fedsilo.metrics.decision import Decision

CARD_FILE = "MODEL_CARD.md"

_OVERALL = {
    "accuracy": "Accuracy",
    "patientAccuracy": "Patient accuracy",
    "balancedAccuracy": "Balanced accuracy",
    "auc": "AUC",
    "f1": "F1",
    "kappa": "Kappa",
}
_PER_CLASS = {
    "support": "Images",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
}
_TRAINED = {"head": "the last layer", "lastBlocks": "the last blocks", "all": "every layer"}
_LIMITS = """## Limits

This model is not a medical device, and has not been clinically validated. Its scores come from
images held out at the silos that trained it, and may not hold for other sites, scanners or
populations. The silos report their own counts, which nobody else can check. A model can reveal
something of its training images, so share it as the hospitals agreed.
"""


def model_card(result: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    """In Markdown, from the job's result.json and the model's config.json."""
    spec, quorum = result["spec"], result["quorum"]
    model = spec["model"]
    start = f"the model of {model['startFrom']}" if model.get("startFrom") else model["weights"]
    facts = {
        "Architecture": model["name"],
        "Trained": _TRAINED[model["train"]],
        "Strategy": spec["strategy"]["name"],
        "Starting weights": start,
        "Input": " x ".join(map(str, config["pretrained_cfg"]["input_size"])),
        "Classes, in output order": ", ".join(spec["classes"]),
        "Data set": spec["dataset"],
        "Kept from round": f"{result['modelRound']} of {len(result['rounds'])}",
        "Silos needed for each sum": f"{quorum['threshold']} of {quorum['members']}",
        "Silos that could drop out": quorum["dropOuts"],
        "Colluding silos withstood": quorum["colluders"],
        "Digest signed by the silos": result["modelDigest"],
    }
    decision = Decision.of(config)
    facts["Probabilities"] = "calibrated" if decision.temperature else "not calibrated"
    if decision.class_balance:
        facts["Probabilities"] += "; they assume that all classes are equally common"
    if point := decision.operating_point:
        facts["Threshold"] = f"set to find {point.target_sensitivity:.0%} of {point.class_name}"
    if result["endedEarly"]:
        facts["Ended early"] = result["endedEarly"]
    counted = "Images"
    if privacy := spec.get("privacy"):
        counted = f"{privacy['unit'].title()}s, with noise"
        facts["Differential privacy"] = (
            f"epsilon {privacy['epsilon']:g}, delta {privacy['delta']:g}, for each training "
            f"{privacy['unit']} at each silo. Held-out patients are not covered."
        )
    silos = ([s["name"], s["images"] or "not told", s["fingerprint"]] for s in result["silos"])
    return "\n\n".join(
        [
            f"# {_plain(result['job'])}",
            _plain(spec["purpose"]) or "The job stated no purpose.",
            _table(["Property", "Value"], facts.items()),
            "## Training data",
            _table(["Silo", "Images", "Fingerprint"], silos),
            _table(["Class", counted], result["classCounts"].items()),
            "## Test scores",
            *_scores(result["scores"].get("federated") or {}),
            _LIMITS,
        ]
    )


def _scores(scores: Mapping[str, Any]) -> list[str]:
    if not scores.get("images"):
        return ["There are none: too few labelled patients were held out."]
    classes = (
        [name, *("withheld" if of["support"] is None else of[key] for key in _PER_CLASS)]
        for name, of in scores["perClass"].items()
    )
    return [
        f"Pooled over {scores['images']} held-out images. result.json has the rest.",
        _table(["Score", "Value"], ([label, scores[key]] for key, label in _OVERALL.items())),
        _table(["Class", *_PER_CLASS.values()], classes),
    ]


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "undefined" if value is None else _plain(str(value))


def _plain(text: str) -> str:
    """Users' words, with no Markdown or HTML left active in them."""
    return re.sub(r"([\\`*_\[\]<>|#&~!])", r"\\\1", " ".join(text.split()))
