"""The privacy ledger as a hospital reads it: for each data set, its jobs and their total."""

from typing import Any

from rich.table import Table

from fedsilo.privacy.accounting import epsilon_of
from fedsilo.spec.privacy import PrivacyCap
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent.ledger import Entry, Ledger, marks_of, total_epsilon
from fedsilo_agent.spending import path_of
from fedsilo_cli.output import console

Page = dict[str, Any]


def ledger_pages(settings: AgentSettings) -> list[Page]:
    """Also of the data sets that are no longer offered."""
    ledger = Ledger(settings.state)
    paths = {entry.dataset: entry.path for entry in ledger.entries()}
    paths |= {name: path_of(settings, name) for name in settings.datasets}
    return [
        _page(name, ledger, ledger.on_same_data(name, path, marks_of([])), settings.privacy)
        for name, path in sorted(paths.items())
    ]


def _page(dataset: str, ledger: Ledger, entries: list[Entry], cap: PrivacyCap | None) -> Page:
    units = {entry.privacy.unit for entry in entries if entry.privacy}
    terms = cap or PrivacyCap(max_epsilon=1, unit="image" if "image" in units else "patient")
    held = [(entry, ledger.is_open(entry)) for entry in entries]
    return {
        "dataset": dataset,
        "unit": terms.unit,
        "delta": terms.delta,
        "spent": total_epsilon([(entry, False) for entry in entries], terms.unit, terms.delta),
        "committed": total_epsilon(held, terms.unit, terms.delta),
        "cap": cap.max_epsilon if cap else None,
        "uncounted": [entry.job for entry in entries if not entry.hides(terms.unit)],
        "jobs": [
            {
                "name": entry.job,
                "digest": entry.charter,
                "dataset": entry.dataset,
                "joined": entry.joined.isoformat(timespec="seconds"),
                "open": is_open,
                "privacy": entry.privacy and entry.privacy.model_dump(mode="json"),
                "spent": entry.privacy
                and epsilon_of(entry.sums(is_open=False), entry.privacy.delta),
            }
            for entry, is_open in held
        ],
    }


def print_page(page: Page) -> None:
    cap = "no cap" if page["cap"] is None else f"a cap of {page['cap']:g}"
    console.print(
        f"{page['dataset']}: epsilon {page['spent']:.2f} is spent for each {page['unit']}, and "
        f"{page['committed']:.2f} once open jobs end, with {cap} (delta {page['delta']:g}).",
        style="bold",
    )
    table = Table("Job", "Digest", "Data set", "Joined", "State", "Epsilon", box=None)
    for job in page["jobs"]:
        privacy, spent = job["privacy"], "no privacy"
        if privacy:
            spent = f"{job['spent']:.2f} of {privacy['epsilon']:g}, by {privacy['unit']}"
        state = "open" if job["open"] else "ended"
        table.add_row(
            job["name"], job["digest"][:16], job["dataset"], job["joined"][:10], state, spent
        )
    console.print(table if page["jobs"] else "No job has used it.")
    if page["uncounted"]:
        console.print(
            f"No epsilon bounds what {', '.join(page['uncounted'])} gave away of each "
            f"{page['unit']}, so the total holds only for the other jobs."
        )
    console.print()
