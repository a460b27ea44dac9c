"""`make generate`: writes the chart's CRDs and the reference page from the models."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from fedsilo.cluster.kinds import Object
from fedsilo.spec.job import FederatedJobSpec
from fedsilo.spec.portal import ServeSettings
from fedsilo.spec.service import ModelServiceSpec, ServiceStatus
from fedsilo.spec.settings import AgentSettings
from fedsilo.spec.silo import SiloSpec
from fedsilo.spec.status import JobStatus, SiloStatus
from fedsilo_operator.crds import definitions, structural

_NOTICE = "Written by `make generate` from the models in core/fedsilo/spec. Do not edit."
_SECTIONS = (
    (
        "FederatedJob",
        "`apiVersion: fedsilo.dev/v1alpha1`. Only `suspend`, `ttlSecondsAfterFinished`, "
        "`aggregator` and `coordinatorData` can change later, and `silos` until the job starts.",
        (("spec.", FederatedJobSpec), ("status.", JobStatus)),
    ),
    (
        "Silo",
        "`apiVersion: fedsilo.dev/v1alpha1`. Jobs choose silos by `metadata.labels`.",
        (("spec.", SiloSpec), ("status.", SiloStatus)),
    ),
    (
        "ModelService",
        "`apiVersion: fedsilo.dev/v1alpha1`. Every field can change later.",
        (("spec.", ModelServiceSpec), ("status.", ServiceStatus)),
    ),
    (
        "Serving settings",
        "The YAML file for `fedctl serve --settings`.",
        (("", ServeSettings),),
    ),
    (
        "Agent settings",
        "The YAML file that `fedsilo-agent` is started with.",
        (("", AgentSettings),),
    ),
)


def generated_files() -> dict[Path, str]:
    """By their paths in the repository."""
    crds = yaml.safe_dump_all(definitions(), sort_keys=False, width=100)
    return {
        Path("charts/fedsilo-operator/templates/crds.yaml"): (
            f"{{{{- if .Values.crds.install }}}}\n# {_NOTICE}\n{crds}{{{{- end }}}}\n"
        ),
        Path("docs/reference.md"): "\n".join(_reference()),
    }


def _reference() -> Iterator[str]:
    yield f"# Reference\n\n<!-- {_NOTICE} -->\n"
    for title, introduction, parts in _SECTIONS:
        yield f"## {title}\n\n{introduction}\n"
        for prefix, model in parts:
            is_typed = prefix != "status."
            yield "| Field | Type | Default | Meaning |\n|---|---|---|---|"
            yield from _rows(structural(model, defaults=is_typed), prefix, is_typed=is_typed)
            yield ""


def _rows(schema: Object, prefix: str, *, is_typed: bool) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        default = ""
        if is_typed and name in schema.get("required", ()):
            default = "required"
        elif field.get("default") not in (None, "", [], {}):
            default = f"`{json.dumps(field['default'])}`"
        meaning = field.get("description", "").replace("|", r"\|").replace("<", r"\<")
        yield f"| `{prefix}{name}` | {_kind(field)} | {default} | {meaning} |"
        if name == "template":
            continue
        for key, step in (("items", "[]"), ("additionalProperties", ".NAME")):
            if key in field:
                yield from _rows(field[key], f"{prefix}{name}{step}.", is_typed=is_typed)
        yield from _rows(field, f"{prefix}{name}.", is_typed=is_typed)


def _kind(field: Object) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_kind(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_kind(field['additionalProperties'])}"
    kind: str = field.get("type", "quantity")
    if "minimum" not in field or "type" not in field:
        return kind
    lowest = f"{'over' if field.get('exclusiveMinimum') else 'from'} {field['minimum']}"
    return f"{kind}, {lowest}" + (f" to {field['maximum']}" if "maximum" in field else "")


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content)
