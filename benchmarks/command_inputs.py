"""What benchmarks/commands.py gives the commands: models, a hospital's state and a portal's."""

import hashlib
import json
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from fedsilo.audit import AuditLog, verified_entries
from fedsilo.learning.network import Network
from fedsilo.learning.release import write_model
from fedsilo.learning.weights import find_weights
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import count_test, score_test
from fedsilo.spec.portal import UserSideSettings
from fedsilo.spec.settings import AgentSettings, WeightsSource
from fedsilo_agent.folder import DataFacts, JobFolder
from fedsilo_agent.ledger import Ledger
from fedsilo_agent.spending import Account
from fedsilo_serving.portal.database import open_database
from fedsilo_serving.portal.tokens import Tokens, User
from jobs import make_charter, make_signers, make_terms

SILOS = 11


def make_model(folder, name, classes):
    """Pretrained, with a random last layer."""
    terms = make_terms(classes=classes, model={"name": name})
    network = Network(terms, pretrained=find_weights(name, WeightsSource()))
    for parameter in network.head.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    write_model(folder, network.whole(), network.config)
    return folder


def make_hospital(folder, data, samples, classes, jobs, entries):
    """Its settings file, and the digest of its open job. Every tenth job was private."""
    fields = {"state": str(folder), "datasets": {"slides": {"path": str(data)}}}
    fields["weights"] = {"download": False}
    settings, signers = AgentSettings.model_validate(fields), make_signers(SILOS)
    facts = DataFacts(silo=signers[0].name, images=len(samples), patients=len(samples), version="")
    for number in range(jobs):
        privacy = None if number % 10 else {"epsilon": 3}
        terms = make_terms(classes=classes, model={"name": "test_resnet"}, privacy=privacy)
        charter = make_charter(signers, terms=terms, uid=f"job-{number}")
        job = JobFolder(folder, charter.job.uid)
        job.keep_charter(charter)
        job.write_facts(facts)
        spent = {
            key: sums.count for key, sums in Account(settings, charter, samples).budget.items()
        }
        ledger = Ledger(folder)
        ledger.update(ledger.find(charter.digest.hex()).model_copy(update={"spent": spent}))
        if number < jobs - 1:
            job.end()
    logits = np.random.default_rng(0).normal(size=(len(samples), len(classes)))
    counts = count_test(logits, samples, classes, [], Decision())
    job.own_scores.write_text(json.dumps(score_test(counts, classes, [], Decision())))
    _lengthen(AuditLog(folder).path, entries)
    (path := folder / "settings.yaml").write_text(json.dumps(fields))
    return path, charter.digest.hex()


def _lengthen(log, entries):
    """Without AuditLog's wait for the disk after each entry."""
    *earlier, last = verified_entries(log)
    previous = last.pop("hash")
    with log.open("a") as file:
        for number in range(len(earlier) + 1, entries):
            sent = {"event": "sent", "step": number, "bytes": 2**25, "previous": previous}
            line = json.dumps(last | sent)
            file.write(f"{line}\n")
            previous = hashlib.sha256(line.encode()).hexdigest()


def make_portal(folder, users):
    folder.mkdir()
    with open_database(UserSideSettings(state=folder)) as database:
        for number in range(users):
            Tokens(database).issue(User(f"user-{number}", False), timedelta(days=1))
    return folder
