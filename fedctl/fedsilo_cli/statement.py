"""What a job does with a hospital's data, in words that a privacy officer can sign."""

from fedsilo.secure_sum.charter import Charter
from fedsilo.spec.privacy import centres_features
from fedsilo.spec.quorum import FEWEST_PRIVATE
from fedsilo.spec.terms import Terms
from fedsilo.wording import printable
from fedsilo_agent.folder import DataFacts

_CHANGE = "each round's change to the model, with its loss and accuracy"
_MOMENTS = "each class's summed image features, and the features' second moments"
_GUESSES = ", and how many unlabelled images were guessed to be of each class"
_TERMS = "each round's change to the model, with each term of its loss"
_SUMMED = {
    "closed-form": _MOMENTS,
    "self-training": f"each round's gradient, with its losses and accuracy{_GUESSES}",
    "fedsgd": "each round's gradient, with its loss and accuracy",
    "fedavg": _CHANGE,
    "fedprox": _CHANGE,
    "fedadam": _CHANGE,
    "scaffold": f"{_CHANGE}, and the round's mean gradient",
    "semi-supervised": f"{_TERMS}{_GUESSES}",
    "imfed-semi": f"{_TERMS}{_GUESSES}",
    "fedirm": f"{_TERMS}, the model's mean outputs for each class{_GUESSES}",
}


def statement(charter: Charter, facts: DataFacts) -> dict[str, str]:
    terms = charter.terms
    size = "" if terms.privacy else f", number of {'training' if terms.rounds else 'test'} images"
    models = "the final model" if terms.release == "final" else "the model after every round"
    words = {
        "Purpose": printable(terms.purpose) or "None was given.",
        "Data": _data(terms, facts),
        "Model": _model(charter),
        "Arrives": "Labelled images of the coordinator's own "
        f"({charter.message.lent_digest.hex()[:16]}). They are trained on beside this silo's, and "
        "deleted when the job ends."
        if charter.message.lent_digest
        else "",
        "Members": "\n".join(
            f"{member.fingerprint}  {member.name}{' (this silo)' * (member.name == facts.silo)}"
            + ("" if terms.privacy else f", {member.weight:,} images")
            + (f", {' and '.join(member.kinds)}" if member.kinds else "")
            for member in charter.members.values()
        ),
        "Protection": f"{charter.quorum} Silos that the coordinator runs count among those.",
        "Privacy": _privacy(terms),
        "Leaves readable": f"This silo's name, keys' public halves{size} and state, with the "
        "reason if it cannot take part. These go to the coordinator, who has them already, and "
        "all but the state go to the members.",
        "Leaves encrypted": f"{'; '.join(_summed(terms))}; counts of held-out patients and their "
        "images by class, answer and probability. Only their sums over the contributing silos are "
        "opened.",
        "Members get": " ".join(_members_get(charter, facts)),
        "Coordinator gets": f"{_coordinator_gets(terms)}, and {models}. A class or magnification "
        f"with fewer than {terms.evaluation.fewest_patients} patients in all gets no scores of "
        "its own.",
        "Never leaves": "Image files, file names and patient ids.",
        "Not covered": " ".join(_not_covered(terms)),
    }
    return {heading: text for heading, text in words.items() if text}


def _data(terms: Terms, facts: DataFacts) -> str:
    evaluation, kind = terms.evaluation, "training" if terms.rounds else "test"
    held = (
        f"{terms.dataset}: {facts.images:,} {kind} images of {facts.patients:,} patients here, "
        f"labelled {', '.join(terms.classes)}{', or unlabelled' * terms.uses_unlabelled}."
    )
    if evaluation.test_on_all:
        return f"{held} Every labelled patient is scored."
    return (
        f"{held} {evaluation.validation_share:.0%} of patients are held out for validation and "
        f"{evaluation.test_share:.0%} for testing, unless the data names its own split."
    )


def _model(charter: Charter) -> str:
    terms, start = charter.terms, "each silo's own copy of the published weights"
    model, strategy = terms.model, terms.strategy
    if charter.message.start_digest:
        start = f"weights that the coordinator supplies ({charter.message.start_digest.hex()[:16]})"
    if not terms.rounds:
        return f"{model.name}, with {start}. It is only scored, and nothing is trained."
    trained = {
        "head": "its last layer",
        "lastBlocks": f"its last layer and last {model.last_blocks} blocks",
        "all": "all of it",
    }[model.train]
    pace = f"{terms.rounds} round{'s' * (terms.rounds > 1)}"
    if not terms.is_closed_form:
        pace += (
            f" of {terms.training.local_epochs:g} epoch{'s' * (terms.training.local_epochs != 1)}"
        )
    first = ", the first in closed form" * strategy.closed_form_start
    return (
        f"{model.name}, training {trained} by {strategy.name} for {pace}{first}, "
        f"starting from {start}."
    )


def _privacy(terms: Terms) -> str:
    if not (privacy := terms.privacy):
        return ""
    hidden = "training patient" if privacy.unit == "patient" else "single training image"
    return (
        f"Differential privacy for each {hidden}, with epsilon at most {privacy.epsilon:g} and "
        f"delta {privacy.delta:g} for this job. This silo adds all the noise itself, so that "
        "holds even against all other members and the coordinator together."
    )


def _summed(terms: Terms) -> list[str]:
    name = terms.strategy.name
    summed = _SUMMED.get(name, f"whatever {name}, which this hospital has installed, sums")
    if not terms.rounds:
        return ["Images per class"]
    if terms.privacy:
        centre = ["the images' mean features and their length, with noise"]
        return [
            f"Training {terms.privacy.unit}s per class, with noise",
            *centre * centres_features(terms),
            f"in each round, what {name} makes of clipped gradients with noise",
        ]
    first = [f"in the first round, {_MOMENTS}"] * terms.strategy.closed_form_start
    statistics = ["BatchNorm's statistics, if the model has any"]
    keeps_statistics = terms.model.train == "head" or terms.model.batch_norm == "frozen"
    return ["Images per class", *first, summed, *statistics * (not keeps_statistics)]


def _members_get(charter: Charter, facts: DataFacts) -> list[str]:
    terms = charter.terms
    if not terms.rounds:
        return ["Every sum, and the model that is scored."]
    said, epochs = ["Every sum, and so the model after every round."], terms.training.local_epochs
    if terms.privacy:
        return said
    if terms.is_closed_form or terms.strategy.closed_form_start:
        said.append(
            "For a class with one image in the whole federation, the summed features are that "
            "image's own, from which its look can be partly rebuilt. With fewer images in all "
            "than features, the second moments say much about each."
        )
    if not terms.is_closed_form and (terms.sums_gradients or epochs < 1):
        said.append(
            f"A round's sum rests on about {max(2, round(epochs * facts.images)):,} images from "
            "here. A gradient, or a change over few images, tells more about them than a whole "
            "epoch's change does."
        )
    if terms.uses_unlabelled:
        said.append("If few silos have labels, the pooled counts per class are nearly their own.")
    if kinds := charter.members[facts.silo].kinds:
        fewest = (
            "this one alone" if terms.secure_sum.allow_few_silos else f"as few as {FEWEST_PRIVATE}"
        )
        said.append(
            f"A sum over {' or '.join(kinds)} images rests only on the silos that have them, "
            f"which may be {fewest}."
        )
    return said


def _coordinator_gets(terms: Terms) -> str:
    if terms.privacy:
        return "The pooled class counts, which have noise for training, pooled scores"
    guesses = ", guesses per class" * terms.uses_unlabelled
    return f"Pooled images per class{guesses}, {'loss and ' * bool(terms.rounds)}scores"


def _not_covered(terms: Terms) -> list[str]:
    always = (
        "Pooled figures can be subtracted from each other: that can show the counts of a silo "
        "that missed a step, or how the model did on the few unnamed patients of a rare class. "
        "If test patients are few, the members can tell which answers are one patient's. "
        "Withdrawing does not undo finished rounds."
    )
    if not terms.rounds:
        return [
            "The counts get no noise, and the coordinator, who chose the model, could craft one "
            "whose scores tell whether a known image is here.",
            always,
        ]
    if not terms.privacy:
        return [
            "A model can remember the images that it was trained on, and this job adds no "
            "differential privacy.",
            always,
        ]
    images = ["A patient with several images is hidden less well than one image is."]
    return [
        "Held-out patients get no noise: not in their counts and scores, nor in the round, "
        "temperature and threshold that are chosen on them and are part of the model. Nor does "
        "the noise hide how long this silo's work takes, or whether its data passes the checks. "
        "Other jobs on the same patients add to epsilon, and one without privacy voids it: see "
        "`fedctl agent ledger`.",
        *images * (terms.privacy.unit == "image"),
        always,
    ]
