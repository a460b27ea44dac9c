"""Reconciles a ModelService: which model it serves, its pods, and its retraining."""

from datetime import datetime

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import JOB, MODEL_SERVICE, POD, Object
from fedsilo.cluster.service_link import Counting
from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.service import (
    ChosenModel,
    EndedRetraining,
    FeedbackCounts,
    ModelServiceSpec,
    OpenRetraining,
    Outcome,
    Retraining,
    ServicePhase,
    ServiceStatus,
)
from fedsilo.spec.status import now
from fedsilo_operator import children, retraining
from fedsilo_operator.desk import Caller, Desk, Posting
from fedsilo_operator.diagnosis import STARTING, Obstacle, diagnose, one_line
from fedsilo_operator.reporting import Pass
from fedsilo_operator.service_pods import Keys, Stack
from fedsilo_operator.settings import OperatorSettings
from fedsilo_operator.signer import Signer
from fedsilo_operator.starting import NotYet
from fedsilo_operator.store import STORE_RETRY, ModelStore, StoreError

_REMEMBERED = 10
_LOADING = "LoadingModel"
_CALM = ("Serving", STARTING, _LOADING, "WaitingForJob")


class ServicePass(Pass[ServiceStatus]):
    """One look at one service."""

    def __init__(
        self,
        api: Api,
        settings: OperatorSettings,
        signer: Signer,
        store: ModelStore,
        desk: Desk,
        service: Object,
    ) -> None:
        super().__init__(api, MODEL_SERVICE, service, kinds.service_status(service))
        self._settings = settings
        self._signer = signer
        self._store = store
        self._desk = desk
        self._obstacle: Obstacle | None = None
        self._outlook = Obstacle("NotSetUp", "spec.retraining is not set.")
        self._due: datetime | None = None
        self._last_mark: datetime | None = None

    def run(self) -> datetime | None:
        """Returns when to look again, if nothing happens before."""
        keys = Keys(self._api, self._resource)
        self._post(keys)
        try:
            spec = parse(ModelServiceSpec, self._resource["spec"], "The spec")
            self._choose(spec.model)
            self._hear()
            self._provide(spec, keys)
            self._retrain(spec.retraining)
        except SpecError as error:
            self._obstacle = Obstacle("InvalidSpec", one_line(error))
        except NotYet as wait:
            self._obstacle, self._due = wait.obstacle, now() + STORE_RETRY
        except StoreError as error:
            self._obstacle, self._due = Obstacle("StoreFailed", str(error)), now() + STORE_RETRY
        except ApiError as error:
            if error.is_refusal:
                self._obstacle = Obstacle("KubernetesRefused", str(error))
                self._report()
            raise
        # On record before any container hears of it.
        self._report()
        self._post(keys)
        return self._due

    def _counting(self) -> Counting:
        since = self.status.feedback.since
        return Counting(
            model=self.status.model,
            since=datetime.fromisoformat(since) if since else None,
            is_retraining=self.status.retraining is not None,
        )

    def _post(self, keys: Keys) -> None:
        tokens: dict[Caller, str] = {"portal": keys["portal"], "container": keys["container"]}
        self._desk.post(self._name, Posting(tokens, self._counting()))

    def _choose(self, chosen: ChosenModel) -> None:
        if chosen == self.status.chosen:
            return
        job = None if chosen.version else self._api.find(JOB, chosen.job)
        if job and not kinds.job_status(job).phase.is_final:
            raise NotYet("WaitingForJob", f"Waiting for the job {chosen.job} to end.")
        if job and not kinds.job_status(job).model:
            # A namesake's model must not pass for this job's.
            raise NotYet("NoSuchModel", f"The job {chosen.job} ended without a model.")
        found = [m for m in self._store.models(chosen.job) if chosen.version in (None, m.version)]
        if not found:
            wanted = "/".join(filter(None, (chosen.job, chosen.version)))
            raise NotYet("NoSuchModel", f"The store has no model {wanted}. See: fedctl model list")
        self._change(chosen=chosen)
        self._serve(found[-1].id)
        self._note("ModelChosen", f"spec.model asks for {found[-1].id}.")

    def _serve(self, model: str) -> None:
        line = [*self.status.earlier_models, *filter(None, [self.status.model])]
        earlier = line[: line.index(model)] if model in line else line[-_REMEMBERED:]
        counts = FeedbackCounts(since=self.status.feedback.since)
        self._change(model=model, earlier_models=earlier, feedback=counts)

    def _hear(self) -> None:
        report, wanted = self._desk.reports.get(self._name), self._counting()
        if report is None:
            return
        self._change(answering=report.answering)
        # Otherwise it has counted marks that are spent, or are about another model.
        if (report.counting.model, report.counting.since) == (wanted.model, wanted.since):
            figures = {"wrong_answers": report.wrong_answers, "users": report.users}
            self._change(feedback=self.status.feedback.model_copy(update=figures))
            self._last_mark = report.latest

    def _provide(self, spec: ModelServiceSpec, keys: Keys) -> None:
        ca = self._signer.authority.certificate_pem
        parts = Stack(self._api, self._settings, self._resource, spec, keys, ca).provide()
        found = self._api.all(POD, labelSelector=kinds.owned_by(self._resource))
        obstacles = []
        for part, deployment in parts:
            own = [p for p in found if part.selector.items() <= p["metadata"]["labels"].items()]
            if obstacle := diagnose(part.part.replace("model", "model container"), deployment, own):
                obstacles.append(obstacle)
        self._obstacle = min(obstacles, key=lambda one: one.reason == STARTING, default=None)

    def _retrain(self, policy: Retraining | None) -> None:
        if self.status.retraining:
            self._follow(self.status.retraining, policy)
        if policy is None or self.status.retraining:
            return
        assert self.status.model is not None
        template = self._resource["spec"]["retraining"]["template"]
        try:
            spec = retraining.job_spec(self._store, template, self.status.model)
        except SpecError as error:
            raise SpecError(f"spec.retraining.template: {error}") from None
        counts, earliest = self.status.feedback, retraining.earliest_start(policy, self.status)
        if not (retraining.is_called_for(policy, self.status) and self._last_mark):
            self._outlook = Obstacle(
                "AwaitingFeedback",
                f"{counts.wrong_answers} of {policy.wrong_answers} wrong answers, "
                f"from {counts.users} of {policy.fewest_users} users.",
            )
        elif earliest and earliest > now():
            self._outlook = Obstacle("Pausing", f"Retraining starts at {earliest.isoformat()}.")
            self._due = earliest
        else:
            self._start(spec, self.status.model, self._last_mark)

    def _start(self, spec: Object, served: str, last_mark: datetime) -> None:
        # After a crash the same name comes up again, so no second job is made.
        number, counts = self.status.retrainings + 1, self.status.feedback
        name = f"{self._name}-{self._resource['metadata']['uid'][:5]}-{number}"
        metadata = {
            "name": name,
            "labels": {kinds.SERVICE_LABEL: self._name},
            "annotations": {kinds.START_ANNOTATION: served},
            "ownerReferences": [children.reference(self._resource) | {"controller": True}],
        }
        job = self._api.find(JOB, name) or self._api.create(JOB, JOB.new(metadata, spec=spec))
        start = job["metadata"].get("annotations", {}).get(kinds.START_ANNOTATION, "")
        self._change(
            retraining=OpenRetraining(job=name, start_model=start),
            retrainings=number,
            feedback=FeedbackCounts(since=last_mark.isoformat()),
        )
        why = f"{counts.wrong_answers} wrong answers from {counts.users} users"
        self._note("Retraining", f"Started the job {name}, after {why}.")
        self._outlook = Obstacle("Pending", f"{name}: Starting.")

    def _follow(self, begun: OpenRetraining, policy: Retraining | None) -> None:
        job = self._api.find(JOB, begun.job)
        if job and not (progress := kinds.job_status(job)).phase.is_final:
            self._outlook = Obstacle(progress.phase.value, f"{begun.job}: {progress.message}")
            return
        # From the store, as the job may have deleted itself.
        model = next((found.id for found in reversed(self._store.models(begun.job))), None)
        start = kinds.job_status(job).start_model if job else begun.start_model
        if model is None:
            outcome = Outcome.NO_MODEL
            message = kinds.job_status(job).message if job else "The job was deleted."
        elif policy is None or start != self.status.model:
            outcome = Outcome.SUPERSEDED
            message = "The served model was changed meanwhile, or retraining was turned off."
        else:
            outcome, message = retraining.judge(self._store, model, policy.no_worse_in)
        ended = EndedRetraining(
            **dict(begun), outcome=outcome, message=message, model=model, time=now()
        )
        self._change(retraining=None, history=[*self.status.history, ended][-_REMEMBERED:])
        if model and outcome is Outcome.PROMOTED:
            self._serve(model)
        self._note(outcome, f"{begun.job}: {message}", warning=outcome is not Outcome.PROMOTED)

    def _situation(self) -> tuple[ServicePhase, str, str]:
        status = self.status
        amiss = status.phase if status.phase is ServicePhase.PENDING else ServicePhase.DEGRADED
        if self._obstacle:
            return amiss, self._obstacle.reason, self._obstacle.message
        if status.answering is None:
            return amiss, STARTING, "The portal has not heard from a model container yet."
        if status.answering != status.model:
            loading = f"Serving {status.answering} until the containers have loaded {status.model}."
            return ServicePhase.SERVING, _LOADING, loading
        return ServicePhase.SERVING, "Serving", f"Serving {status.model}."

    def _report(self) -> None:
        phase, reason, message = self._situation()
        outlook = self._outlook
        if (
            self._obstacle
            and outlook.reason == "NotSetUp"
            and "retraining" in self._resource["spec"]
        ):
            outlook = self._obstacle
        answers = {
            "Ready": (reason == "Serving", reason, message),
            "Retraining": (self.status.retraining is not None, outlook.reason, outlook.message),
        }
        self._change(phase=phase, reason=reason, message=message)
        self._record(answers, warning=reason not in _CALM)
