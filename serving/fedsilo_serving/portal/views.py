"""The JSON that users get."""

from typing import Any

from fedsilo.metrics.decision import Decision
from fedsilo.spec.base import parse
from fedsilo_serving import answers
from fedsilo_serving.portal.datasets import Upload
from fedsilo_serving.portal.tables import Answer, Case

Json = dict[str, Any]

INTENDED_USE = "For research only. This is not a medical device: base no diagnosis on it."


def model_view(model: answers.ServedModel) -> Json:
    return {
        "modelVersion": model.version,
        "architecture": model.architecture,
        "classes": model.classes,
        "notes": _notes(model),
    }


def answer_content(answer: answers.Answer) -> Json:
    """What is stored. Later releases must go on reading it."""

    def finding(found: answers.Finding) -> Json:
        return {"class": found.label, "probabilities": found.probabilities}

    images = [
        finding(image) | {"heatMap": image.heat_map and image.heat_map.model_dump(mode="json")}
        for image in answer.images
    ]
    return model_view(answer.model) | finding(answer.case) | {"images": images}


def case_view(case: Case, *, in_full: bool = True) -> Json:
    def answer_view(answer: Answer) -> Json:
        content = {k: v for k, v in answer.content.items() if in_full or k != "images"}
        when = answer.created.isoformat()
        return {"number": answer.number, "created": when, "wrong": answer.is_wrong} | content

    return {
        "id": case.id,
        "tool": case.tool,
        "created": case.created.isoformat(),
        "images": len(case.digests),
        "imagesKept": bool(case.images),
        "label": case.label,
        "answers": [answer_view(answer) for answer in case.answers],
        "intendedUse": INTENDED_USE,
    }


def upload_view(upload: Upload) -> Json:
    return vars(upload) | {"created": upload.created.isoformat()}


def _notes(model: answers.ServedModel) -> list[str]:
    """How to read the probabilities."""
    decision = parse(Decision, model.details, "The model's config.json")
    notes = [
        "Each image's probabilities are calibrated on held-out patients of the hospitals that "
        "trained the model."
        if decision.temperature
        else "The probabilities are not known to be calibrated: read them as a ranking."
    ]
    if decision.class_balance:
        notes.append(
            "They assume that all classes are equally common, so a class that is rare among your "
            "patients is less likely than shown."
        )
    elif decision.prevalence:
        shares = zip(model.classes, decision.prevalence, strict=False)
        listed = ", ".join(f"{name} {share:.0%}" for name, share in shares)
        notes.append(f"They assume classes as common as in training: {listed}.")
    if point := decision.operating_point:
        notes.append(
            f"The model aims to catch {point.target_sensitivity:.0%} of {point.class_name} images, "
            "so its answer need not be the most probable class."
        )
    return notes
