"""The CustomResourceDefinitions, made from the models in fedsilo.spec."""

from typing import Any

from pydantic import BaseModel

from fedsilo.cluster.kinds import GROUP, JOB, MODEL_SERVICE, SILO, VERSION, Kind, Object
from fedsilo.spec.base import NAME_PATTERN
from fedsilo.spec.job import FederatedJobSpec
from fedsilo.spec.placement import QUANTITY_PATTERN
from fedsilo.spec.service import (
    LONGEST_SERVICE_NAME,
    LONGEST_TOOL_NAME,
    ModelServiceSpec,
    ServiceStatus,
)
from fedsilo.spec.silo import SiloSpec
from fedsilo.spec.status import JobStatus, SiloStatus
from fedsilo.spec.terms import Terms

_COPIED = (
    *("type", "enum", "pattern", "required", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_QUOTE_IT = "a name in quotes: without them, YAML reads no, yes, on, off, n and y as true or false"


def structural(model: type[BaseModel], *, defaults: bool = True) -> Object:
    """Pydantic's JSON schema in the narrower form that Kubernetes accepts."""
    schema = model.model_json_schema()

    def convert(node: Object) -> Object:
        if "anyOf" in node:
            (only,) = (choice for choice in node["anyOf"] if choice.get("type") != "null")
            node = only | {key: value for key, value in node.items() if key != "anyOf"}
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]] | node
        result = {key: node[key] for key in _COPIED if key in node}
        if "description" in node:
            result["description"] = " ".join(node["description"].split())
        if node.get("format") == "date-time":
            result["format"] = "date-time"
        if "const" in node:
            result["enum"] = [node["const"]]
        if "exclusiveMinimum" in node:
            result |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
        if defaults and node.get("default") is not None:
            # The fields' own defaults fill an empty object.
            result["default"] = {} if "properties" in node else node["default"]
        if "properties" in node:
            result["properties"] = {k: convert(v) for k, v in node["properties"].items()}
        elif values := node.get("additionalProperties") or node.get("patternProperties"):
            (values,) = values.values() if "patternProperties" in node else (values,)
            result["additionalProperties"] = convert(values)
        if "items" in node:
            result["items"] = convert(node["items"])
        if node.get("pattern") == QUANTITY_PATTERN:
            # With no type, 1, 0.5 and 500m all pass, as they do in a pod.
            del result["type"]
            result |= {"minimum": 0, "x-kubernetes-preserve-unknown-fields": True}
        return result

    return convert(schema)


def _at(schema: Object, path: str) -> Object:
    for step in path.split("."):
        schema = (
            schema[step]
            if step in ("items", "additionalProperties")
            else schema["properties"][step]
        )
    return schema


def _rule(schema: Object, rule: str, message: str, **more: str) -> None:
    schema.setdefault("x-kubernetes-validations", []).append(
        {"rule": rule, "message": message, **more}
    )


def _allow_numbers(word: Object) -> None:
    """kubectl sends the class 0 as a number, and the class `no` as false."""
    del word["type"]
    word["x-kubernetes-int-or-string"] = True
    # A failed type check stops CEL. The first choice is there to be quoted in the error.
    word["anyOf"] = [{"enum": [_QUOTE_IT]}, {"not": {"enum": [True, False]}}]


def _placement_rules(placement: Object) -> None:
    _rule(
        _at(placement, "tolerations.items"),
        "self.operator == 'Exists' ? !has(self.value) || self.value == '' : has(self.key)",
        "Exists takes no value, and Equal needs a key",
    )


def _dataset_rules(dataset: Object) -> None:
    for words in ("columns", "labels"):
        _allow_numbers(_at(dataset, words)["additionalProperties"])
    _rule(
        _at(dataset, "path"),
        "!('/' + self + '/').contains('/../')",
        "give a path inside the volume, without '..'",
    )


def _resource(spec: Object, status: type[BaseModel], description: str) -> Object:
    shown = structural(status, defaults=False)
    _at(shown, "conditions").update(
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    name = {"type": "string", "maxLength": 63, "pattern": NAME_PATTERN}
    return {
        "type": "object",
        "description": description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": name}},
            "spec": spec,
            "status": shown,
        },
    }


def job_schema() -> Object:
    spec = structural(FederatedJobSpec)
    classes = _at(spec, "classes")
    _allow_numbers(classes["items"])
    _rule(
        classes,
        "self.all(name, self.indexOf(name) == self.lastIndexOf(name))",
        "name each class once",
    )
    fixed = "hospitals approve this, so it cannot change. Apply a job with another name"
    for name in (str(field.alias) for field in Terms.model_fields.values()):
        _rule(_at(spec, name), "self == oldSelf", fixed)
        # That rule is skipped when a field comes or goes.
        if "default" not in _at(spec, name) and name not in spec["required"]:
            _rule(spec, f"has(self.{name}) == has(oldSelf.{name})", fixed, fieldPath=f".{name}")
    _rule(
        _at(spec, "secureSum"),
        "!has(self.threshold) || self.threshold >= 3 || self.allowFewSilos",
        "a threshold under 3 hides little or nothing. Raise it, or set allowFewSilos",
    )
    _rule(
        _at(spec, "model.name"),
        r"self.matches('^\\w+([.][\\w-]+)?$')",
        "give a timm architecture, such as densenet201 or resnet50.a1_in1k",
    )
    _rule(
        _at(spec, "silos.selector.matchExpressions.items"),
        "(self.operator in ['In', 'NotIn']) == (size(self.values) > 0)",
        "In and NotIn need values, and Exists and DoesNotExist take none",
    )
    _placement_rules(_at(spec, "aggregator"))
    _dataset_rules(_at(spec, "coordinatorData"))
    _rule(
        spec,
        "!has(self.coordinatorSet) || has(self.coordinatorData)",
        "say where the images of coordinatorSet are",
        fieldPath=".coordinatorData",
    )
    schema = _resource(spec, JobStatus, "Trains one classifier across silos.")
    _rule(
        schema,
        "!has(oldSelf.status) || !has(oldSelf.status.members)"
        " || self.spec.silos == oldSelf.spec.silos",
        "the job has started, so its members are fixed",
        fieldPath=".spec.silos",
    )
    return schema


def silo_schema() -> Object:
    spec = structural(SiloSpec)
    spec["default"] = {}
    _dataset_rules(_at(spec, "managed.datasets.additionalProperties"))
    _placement_rules(_at(spec, "managed"))
    schema = _resource(spec, SiloStatus, "A hospital, or a data set of the coordinator's own.")
    _rule(
        schema,
        "self.spec.revoked || !oldSelf.spec.revoked || !has(oldSelf.status)"
        " || !(has(oldSelf.status.certificate) || has(oldSelf.status.invitation))",
        "the operator has not finished revoking this silo. Try again once it is running",
        fieldPath=".spec.revoked",
    )
    return schema


def service_schema() -> Object:
    spec = structural(ModelServiceSpec)
    template = _at(spec, "retraining.template")
    # With no defaults, so that the operator and the job can tell what was left unset.
    template["properties"] = structural(FederatedJobSpec, defaults=False)["properties"]
    for classes in (_at(template, "classes"), _at(spec, "thirdParty.additionalProperties.classes")):
        _allow_numbers(classes["items"])
    _dataset_rules(_at(template, "coordinatorData"))
    _placement_rules(spec)
    schema = _resource(spec, ServiceStatus, "Serves a model, and retrains it on users' feedback.")
    _at(schema, "metadata.name").update(
        maxLength=LONGEST_SERVICE_NAME, pattern="^[a-z]([-a-z0-9]*[a-z0-9])?$"
    )
    _rule(
        schema,
        f"self.spec.thirdParty.all(n, size(n) <= {LONGEST_TOOL_NAME} && n != self.metadata.name)",
        f"name each tool in at most {LONGEST_TOOL_NAME} characters, and not as the service is",
        fieldPath=".spec.thirdParty",
    )
    return schema


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Object:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _definition(kind: Kind, schema: Object, columns: list[Object], **names: Any) -> Object:
    columns = [
        _column("Phase", ".status.phase"),
        *columns,
        _column("Reason", ".status.reason"),
        _column("Age", ".metadata.creationTimestamp", "date"),
        _column("Message", ".status.message", wide=True),
    ]
    names |= {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{GROUP}",
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": names | {"categories": ["fedsilo"]},
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def definitions() -> list[Object]:
    job_columns = [
        _column("Round", ".status.round", "integer"),
        _column("Rounds", ".status.rounds", "integer"),
        _column("Silos", ".status.quorum.members", "integer"),
        _column("Model", ".spec.model.name", wide=True),
    ]
    silo_columns = [
        _column("Fingerprint", ".status.fingerprint"),
        _column("Expires", ".status.certificate.expires", wide=True),
    ]
    service_columns = [
        _column("Model", ".status.answering"),
        _column("Wrong", ".status.feedback.wrongAnswers", "integer"),
        _column("Retraining", ".status.retraining.job"),
    ]
    return [
        _definition(JOB, job_schema(), job_columns, shortNames=["fedjob", "fedjobs"]),
        _definition(SILO, silo_schema(), silo_columns),
        _definition(MODEL_SERVICE, service_schema(), service_columns),
    ]
