"""A job as a hospital sees it."""

from dataclasses import dataclass
from typing import Any

from rich.table import Table

from fedsilo.errors import FedsiloError
from fedsilo.secure_sum.charter import Charter
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent.approval import Decision, Verdict, verdict_on
from fedsilo_agent.folder import DataFacts, JobFolder
from fedsilo_cli.output import console, stderr
from fedsilo_cli.statement import statement

_SHORTEST_DIGEST = 8


@dataclass(frozen=True)
class LocalJob:
    folder: JobFolder
    charter: Charter
    facts: DataFacts
    verdict: Verdict

    @classmethod
    def all(cls, settings: AgentSettings, *, with_ended: bool = True) -> list[LocalJob]:
        found = []
        for folder in JobFolder.all(settings.state):
            if folder.has_ended and not with_ended:
                continue
            try:
                if (charter := folder.read_charter()) and (facts := folder.read_facts()):
                    found.append(cls(folder, charter, facts, verdict_on(charter, facts, settings)))
            except FedsiloError as error:
                # One damaged job must not keep the hospital from withdrawing from another.
                stderr.print(f"Skipped {folder.path}: {error}", style="yellow", soft_wrap=True)
        return sorted(found, key=lambda job: job.charter.job.name)

    @classmethod
    def find(cls, settings: AgentSettings, word: str) -> LocalJob:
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
                {
                    "name": member.name,
                    "fingerprint": member.fingerprint,
                    "images": None if charter.terms.privacy else member.weight,
                }
                for member in charter.members.values()
            ],
            "dataVersion": self.facts.version,
            "statement": statement(charter, self.facts),
        }


def print_consent(job: LocalJob) -> None:
    digest, verdict = job.charter.digest.hex(), job.verdict
    console.print(f"{job.charter.job.name}: {verdict.decision} {verdict.grounds}", style="bold")
    console.print(f"Digest {digest}", soft_wrap=True)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for heading, words in statement(job.charter, job.facts).items():
        table.add_row(heading, words)
    console.print(table)
    if verdict.decision is Decision.PENDING:
        console.print("Check the fingerprints with the other hospitals directly. Then run:")
        console.print(f"  fedctl agent approve {digest[:16]} --by 'YOUR NAME'", soft_wrap=True)
    console.print()
