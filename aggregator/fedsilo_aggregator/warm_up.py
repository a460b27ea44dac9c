"""The aggregator's work on the coordinator's own labelled images. This is what its GPU is for."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fedsilo.data.check import check_data
from fedsilo.data.errors import DataError, UnusableData
from fedsilo.data.sample import Sample, Split
from fedsilo.errors import ReportableError
from fedsilo.files import replacing
from fedsilo.learning import lending
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network, model_config
from fedsilo.learning.release import require_same_preprocessing, write_weights
from fedsilo.learning.weights import find_weights
from fedsilo.spec.recipe import Strategy
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.spec.terms import Terms
from fedsilo.strategies.alone import train_alone
from fedsilo.tensor_files import save_tensors

Tell = Callable[[str], object]


def pack_own_set(settings: AggregatorSettings, path: Path, tell: Tell) -> None:
    lending.pack(_own_samples(settings, tell), model_config(settings.terms), path)


def check_start(settings: AggregatorSettings, path: Path) -> None:
    """Silos refuse it too, but only after their hospitals' approval, and cannot end the job."""
    require_same_preprocessing(path, model_config(settings.terms))


def make_start(settings: AggregatorSettings, path: Path, tell: Tell) -> None:
    terms, model = settings.terms, settings.terms.model
    weights = None if model.weights == "random" else find_weights(model.name, settings.weights)
    if not terms.warms_up:
        return save_tensors(path, Network(terms, pretrained=weights).whole())
    terms, samples = _warm_up_terms(terms), _own_samples(settings, tell)
    network = Network(terms, pretrained=weights)
    learner = Learner("(coordinator)", network, terms, samples, settings.state / "features")
    kept = settings.state / "warm-up.safetensors"

    def on_round(done: int) -> None:
        tell(f"Warming up on the coordinator's images: {done} of {terms.rounds} epochs are done.")

    on_round(0)
    final = train_alone(learner, on_round, kept).final
    with replacing(path) as file:
        write_weights(file, network.whole(), final.notes.census.config)
    return kept.unlink()


def _warm_up_terms(terms: Terms) -> Terms:
    """Plain training with the job's settings, an epoch to a round."""
    assert terms.coordinator_set is not None
    if terms.is_closed_form:
        strategy = Strategy(name="closed-form", shrinkage=terms.strategy.shrinkage)
        return terms.model_copy(update={"strategy": strategy, "rounds": 1})
    return terms.model_copy(
        update={
            "strategy": Strategy(name="fedavg"),
            "rounds": terms.coordinator_set.warm_up_epochs,
            "training": terms.training.model_copy(update={"local_epochs": 1}),
            # These images are the coordinator's, and no hospital's.
            "privacy": None,
        }
    )


def _own_samples(settings: AggregatorSettings, tell: Tell) -> list[Sample]:
    """The labelled ones that the data itself does not hold out."""
    if settings.data is None:
        raise ReportableError(
            "spec.coordinatorSet needs spec.coordinatorData, which says where it is."
        )
    tell("Checking the coordinator's images.")
    try:
        check = check_data(settings.data, settings.terms.classes)
        check.require_usable()
    except UnusableData as error:
        raise ReportableError(f"spec.coordinatorData: {error}") from None
    except DataError:
        # That message may name files and patients, and a job's status is widely read.
        raise ReportableError(
            "spec.coordinatorData cannot be read. Run `fedctl data check` on it."
        ) from None
    usable = [s for s in check.samples if s.label and s.split in (None, Split.TRAIN)]
    if not usable:
        raise ReportableError("spec.coordinatorData has no labelled training image.")
    return [replace(sample, split=Split.TRAIN) for sample in usable]
