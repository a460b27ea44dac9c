"""Fields of a job that contradict each other, or that nothing would heed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedsilo.spec.terms import Terms


def conflicts(terms: Terms) -> Iterator[str]:
    model, strategy, target = terms.model, terms.strategy, terms.evaluation.target_sensitivity
    if terms.is_closed_form and model.train != "head":
        yield (
            f"{strategy.name} trains only the last layer. Set model.train to head, or choose "
            "another strategy with closedFormStart."
        )
    if terms.is_closed_form and terms.rounds > 1:
        yield "closed-form takes one round. Leave rounds out."
    if terms.is_closed_form and strategy.closed_form_start:
        yield f"{strategy.name} needs no closedFormStart."
    if terms.uses_unlabelled and model.train == "head":
        yield "Unlabelled images teach a frozen backbone nothing. Set model.train to all."
    if terms.coordinator_set and terms.coordinator_set.shareable and not terms.uses_unlabelled:
        yield "coordinatorSet.shareable is for a strategy that uses unlabelled images."
    if terms.coordinator_set and not (terms.coordinator_set.shareable or terms.warms_up):
        yield "coordinatorSet is not used. Set shareable, or warmUpEpochs."
    if terms.warms_up and model.start_from:
        yield "model.startFrom is trained already. Set coordinatorSet.warmUpEpochs to 0."
    if terms.sums_gradients and model.batch_norm == "local":
        yield f"{strategy.name} takes no step at a silo, so batchNorm cannot be local."
    if terms.rounds == 0 and not (model.start_from or terms.warms_up):
        yield "rounds: 0 only scores a model. Name it in model.startFrom."
    if terms.evaluation.test_on_all and terms.rounds:
        yield "evaluation.testOnAll leaves nothing to train on. Set rounds to 0."
    if model.train == "head" and terms.training.augment:
        yield "A frozen backbone takes no training.augment. Use training.views."
    if terms.training.oversampling and not terms.training.class_balance:
        yield "training.oversampling needs training.classBalance."
    if target and target.class_name not in terms.classes:
        yield f"evaluation.targetSensitivity names {target.class_name!r}, which is no class."
    if target and not terms.rounds:
        yield "evaluation.targetSensitivity is chosen in training, and rounds is 0."
    yield from _unheeded(terms)


def _unheeded(terms: Terms) -> Iterator[str]:
    name, train = terms.strategy.name, terms.model.train
    is_papers_method = name == "semi-supervised"
    has_features = train == "head" or terms.strategy.closed_form_start
    is_solved = terms.is_closed_form or terms.strategy.closed_form_start
    for section, field, is_heeded, where in (
        ("model", "last_blocks", train == "lastBlocks", "model.train: lastBlocks"),
        ("model", "dropout", train != "head", "model.train: lastBlocks or all"),
        ("strategy", "proximity", name == "fedprox", "fedprox"),
        ("strategy", "shrinkage", is_solved, "the closed form"),
        ("strategy", "semi_supervised", is_papers_method, "semi-supervised with method: paper"),
        ("strategy", "self_training", name == "self-training", "self-training"),
        ("training", "optimiser", not terms.sums_gradients, "a strategy with local steps"),
        ("training", "views", has_features, "a frozen backbone"),
        ("evaluation", "patience", terms.model.batch_norm != "local", "batchNorm other than local"),
    ):
        part = getattr(terms, section)
        declared = type(part).model_fields[field]
        # An installed strategy may heed any of them.
        if getattr(part, field) != declared.default and not is_heeded and "." not in name:
            yield f"{section}.{declared.alias} is only for {where}."
    if terms.warms_up and terms.rounds and terms.is_closed_form:
        yield "closed-form would replace the warmed-up layer. Leave coordinatorSet out."
