"""A job as a hospital sees it, in words that a privacy officer can sign."""

from dataclasses import dataclass
from typing import Any

from rich.table import Table

from fedsilo.errors import FedsiloError
from fedsilo.secure_sum.charter import Charter
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent.approval import Decision, Verdict, verdict_on
from fedsilo_agent.folder import DataFacts, JobFolder
from fedsilo_cli.output import console

_SHORTEST_DIGEST = 8


@dataclass(frozen=True)
class LocalJob:
    folder: JobFolder
    charter: Charter
    facts: DataFacts
    verdict: Verdict

    @classmethod
    def all(cls, settings: AgentSettings) -> list["LocalJob"]:
        found = []
        for folder in JobFolder.all(settings.state):
            if (charter := folder.read_charter()) and (facts := folder.read_facts()):
                found.append(cls(folder, charter, facts, verdict_on(charter, facts, settings)))
        return sorted(found, key=lambda job: job.charter.job.name)

    @classmethod
    def find(cls, settings: AgentSettings, word: str) -> "LocalJob":
        """A word that fits two jobs is refused, so none can slip in under another's name."""
        matches = [
            job
            for job in cls.all(settings)
            if word == job.charter.job.name
            or (len(word) >= _SHORTEST_DIGEST and job.charter.digest.hex().startswith(word.lower()))
        ]
        if len(matches) != 1:
            problem = f"{len(matches)} jobs match" if matches else "No job matches"
            raise FedsiloError(f"{problem} {word!r}. Use a digest from `fedctl agent jobs --all`.")
        return matches[0]

    def summary(self) -> dict[str, Any]:
        charter = self.charter
        return {
            "name": charter.job.name,
            "digest": charter.digest.hex(),
            "decision": self.verdict.decision.value,
            "grounds": self.verdict.grounds,
            "ended": self.folder.has_ended,
            "spec": charter.terms.model_dump(mode="json"),
            "quorum": charter.quorum.summary(),
            "members": [
                {"name": member.name, "fingerprint": member.fingerprint, "images": member.weight}
                for member in charter.members.values()
            ],
            "dataVersion": self.facts.version,
            "statement": self.statement(),
        }

    def statement(self) -> dict[str, str]:
        charter, terms, facts = self.charter, self.charter.terms, self.facts
        trained = "its last layer" if terms.model.train == "head" else "all of it"
        start = "each silo's own copy of the published weights"
        if charter.message.start_digest:
            start = (
                f"weights that the coordinator supplies ({charter.message.start_digest.hex()[:16]})"
            )
        models = "the final model" if terms.release == "final" else "the model after every round"
        return {
            "Purpose": "".join(c if c.isprintable() else " " for c in terms.purpose)
            or "None was given.",
            "Data": f"{terms.dataset}: {facts.images:,} training images of {facts.patients:,} "
            f"patients here, labelled {', '.join(terms.classes)}. "
            f"{terms.evaluation.validation_share:.0%} of patients are held out for validation and "
            f"{terms.evaluation.test_share:.0%} for testing, unless the data names its own split.",
            "Model": f"{terms.model.name}, training {trained} for {terms.rounds} rounds of "
            f"{terms.training.local_epochs} epochs, starting from {start}.",
            "Members": "\n".join(
                f"{member.fingerprint}  {member.name}{' (this silo)' * (member.name == facts.silo)}"
                f", {member.weight:,} images"
                for member in charter.members.values()
            ),
            "Protection": f"{charter.quorum} Silos that the coordinator runs count among those.",
            "Leaves readable": "This silo's name, keys' public halves, number of training images "
            "and state, with the reason if it cannot take part. These go to the coordinator, who "
            "has them already, and all but the state go to the members.",
            "Leaves encrypted": "Images per class; each round's change to the model, with its "
            "loss and accuracy; counts of right and wrong answers on held-out patients. Only "
            "their sums over the contributing silos are opened.",
            "Members get": "Every sum, and so the model after every round.",
            "Coordinator gets": f"Pooled images per class, loss and scores, and {models}. A class "
            f"or magnification with fewer than {terms.evaluation.fewest_patients} patients in all "
            "gets no scores of its own.",
            "Never leaves": "Images, file names and patient ids.",
            "Not covered": "A model can remember the images that it was trained on, and this job "
            "adds no differential privacy. Pooled figures can be subtracted from each other: that "
            "can show the counts of a silo that missed a step, or how the model did on the few "
            "unnamed patients of a rare class. Withdrawing does not undo finished rounds.",
        }


def print_consent(job: LocalJob) -> None:
    digest, verdict = job.charter.digest.hex(), job.verdict
    console.print(f"{job.charter.job.name}: {verdict.decision} {verdict.grounds}", style="bold")
    console.print(f"Digest {digest}", soft_wrap=True)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for heading, words in job.statement().items():
        table.add_row(heading, words)
    console.print(table)
    if verdict.decision is Decision.PENDING:
        console.print("Check the fingerprints with the other hospitals directly. Then run:")
        console.print(f"  fedctl agent approve {digest[:16]} --by 'YOUR NAME'", soft_wrap=True)
    console.print()
