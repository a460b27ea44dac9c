"""Made-up contents of result.json."""

import hashlib

from fedsilo.metrics.evaluation import choose_decision
from fedsilo.metrics.scores import headline, mean_scores
from metrics.cohorts import cohort, target
from metrics.predictions import predict


def make_result(
    classes=("benign", "malignant"), *, rounds=20, silos=11, compare=True, images=600, **changes
):
    names = [f"hospital-{number}" for number in range(1, silos + 1)]
    threshold = silos if silos < 3 else 2 * silos // 3 + 1

    def scores(skill, seed=0):
        return predict(images, len(classes), skill=skill, seed=seed).scores(list(classes))

    def history(skill):
        final = headline(scores(skill))
        for number in range(1, rounds + 1):
            learnt = 1 - 0.4 * 0.8**number
            scaled = {
                key: final[key] and final[key] * learnt for key in ("auc", "balancedAccuracy")
            }
            yield {
                "round": number,
                "trainLoss": 1.2 / skill / learnt**2,
                "trainAccuracy": (0.6 + skill / 6) * learnt,
                "validation": final | scaled,
            }

    traffic = {"seconds": 1.7, "attempts": 1, "bytesUpPerSilo": 131_000, "bytesDownPerSilo": 98_000}
    result = {
        "formatVersion": 1,
        "job": "breast",
        "spec": {
            "dataset": "breakhis",
            "classes": list(classes),
            "model": {"name": "densenet201", "train": "head"},
            "strategy": {"name": "fedavg"},
            "rounds": rounds,
            "training": {"localEpochs": 5, "batchSize": 32, "learningRate": 0.001},
        },
        "seed": 0,
        "synthetic": False,
        "seconds": 41.2,
        "values": 3842,
        "quorum": {
            "members": silos,
            "threshold": threshold,
            "dropOuts": silos - threshold,
            "colluders": 2 * threshold - silos - 1,
        },
        "silos": [
            {"name": name, "images": 100 + 37 * at, "fingerprint": _fingerprint(name)}
            for at, name in enumerate(names)
        ],
        "classCounts": {name: 900 // (at + 1) for at, name in enumerate(classes)},
        "modelRound": rounds * 4 // 5 or rounds,
        "endedEarly": None,
        "rounds": [entry | traffic | {"contributors": names} for entry in history(1.6)],
        "scores": {"federated": scores(1.6)},
    }
    if compare:
        result["scores"]["centralized"] = scores(1.8, seed=1)
        result["scores"]["independent"] = mean_scores([scores(0.4, seed=2), scores(1, seed=3)])
        result["curves"] = {"centralized": list(history(1.8)), "independent": list(history(0.9))}
    return result | changes


def final_scores(classes=2, *, skill=1.5, seed=0):
    """Of a model that validation has calibrated and given a threshold."""
    validation, wanted = cohort(200, classes, skill=skill, seed=99).divided(1 / 8), target(0.95)
    decision = choose_decision(
        validation.validation_counts(wanted), validation.classes, class_balance=True, target=wanted
    )
    test = cohort(300, classes, skill=skill, seed=seed)
    return test.divided(decision.temperature / 8).scores(decision)


def full_result(classes=3, rounds=20):
    """With everything that result.json can hold. `make_result` has only what it always held."""
    names = [f"class {c}" for c in range(classes)]
    result = make_result(names, rounds=rounds)
    result["spec"] |= {"privacy": {"epsilon": 3.0, "delta": 1e-5, "unit": "patient"}}
    result["scores"] = {
        "federated": final_scores(classes),
        "start": final_scores(classes, skill=1.1),
        "centralized": final_scores(classes, skill=1.7),
        "independent": mean_scores([final_scores(classes, skill=s) for s in (0.6, 1)]),
    }
    for entry in result["rounds"]:
        at = entry["round"]
        entry["losses"] = {"labelled": 2 / at, "unlabelled": 0.1 * at**0.5, "rotation": 1.0}
        entry["pseudoLabels"] = {name: 90 * at // 5**c for c, name in enumerate(names)}
    return result


def _fingerprint(name):
    return hashlib.sha256(name.encode()).hexdigest()[:32]
