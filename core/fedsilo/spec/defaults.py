"""The defaults that depend on the rest of a job. docs/training.md says how they were chosen."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedsilo.spec.terms import Terms

Defaults = dict[str, Any]


def defaults_for(terms: Terms) -> Defaults:
    """By section, then field. `rounds` stands alone."""
    model, name = terms.model, _strategy_name(terms)
    is_frozen, is_private = model.train == "head", terms.privacy is not None
    rounds, every = 20, 1
    training: Defaults = {}
    if not is_frozen:
        training = {"augment": ["flips", "shift", "colour"], "oversampling": 0.5}
    match name:
        case "closed-form":
            rounds = 1
        case "semi-supervised":
            # The balancing head and alignment see to the classes.
            training |= {"oversampling": 0, "learning_rate": 2e-4}
        case "fedsgd" if is_frozen:
            rounds, every = 100, 20
            training |= {"schedule": "cosine", "learning_rate": 0.01}
        case "fedsgd" | "self-training":
            rounds, every = 200, 20
            training |= {"local_epochs": 0.04, "schedule": "cosine", "learning_rate": 4e-4}
            training |= {"last_layer_factor": 10, "weight_decay": 0.05}
            if name == "self-training":
                training |= {"local_epochs": 0.03, "learning_rate": 3e-4}
        case "fedadam":
            training |= {"optimiser": "sgd", "learning_rate": 0.01}
        case "scaffold":
            training |= {"optimiser": "sgd", "learning_rate": 0.1 if is_frozen else 0.01}
    if is_private or not terms.training.class_balance:
        training["oversampling"] = 0
    is_pretrained = model.weights != "random" or model.start_from is not None
    keeps_statistics = is_private or (name in ("fedsgd", "self-training") and is_pretrained)
    return {
        "rounds": rounds,
        "model": {"batch_norm": "frozen" if keeps_statistics else "shared"},
        "strategy": {"name": name, "server_learning_rate": 0.01 if is_frozen else 0.001},
        "training": training,
        "coordinator_set": {"warm_up_epochs": 0 if name == "self-training" else 30},
        "evaluation": {"every_rounds": every},
    }


def _strategy_name(terms: Terms) -> str:
    if "name" in terms.strategy.model_fields_set:
        return terms.strategy.name
    if terms.privacy:
        return "fedsgd"
    # Whoever sets these without naming a strategy has local training and averaging in mind.
    paced = {"local_epochs", "learning_rate"} & terms.training.model_fields_set
    if paced or ("rounds" in terms.model_fields_set and terms.rounds):
        return "fedavg"
    return "closed-form" if terms.model.train == "head" else "fedsgd"
