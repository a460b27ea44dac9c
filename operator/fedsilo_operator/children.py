"""Makes and mends the objects that belong to a resource, and writes only what differs."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api
from fedsilo.cluster.kinds import SECRET, Kind, Object, child_name, name_of
from fedsilo.digests import digest

MANAGER = "fedsilo-operator"
_WANTED_ANNOTATION = f"{kinds.GROUP}/wanted"
_CHILDREN = {
    kinds.JOB.name: ("aggregator", kinds.JOB_LABEL),
    kinds.SILO.name: ("agent", kinds.SILO_LABEL),
    kinds.MODEL_SERVICE.name: ("portal", kinds.SERVICE_LABEL),
}


def short_digest(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True)).hex()[:16]


def labels(component: str) -> dict[str, str]:
    return {kinds.PART_OF_LABEL: "fedsilo", kinds.COMPONENT_LABEL: component}


def reference(resource: Object) -> Object:
    return {
        "apiVersion": resource["apiVersion"],
        "kind": resource["kind"],
        "name": name_of(resource),
        "uid": resource["metadata"]["uid"],
    }


def child_metadata(owner: Object, component: str | None = None) -> Object:
    usual, label = _CHILDREN[owner["kind"]]
    return {
        "name": child_name(owner),
        "labels": labels(component or usual)
        | {label: name_of(owner), kinds.OWNER_LABEL: owner["metadata"]["uid"]},
        "ownerReferences": [reference(owner) | {"controller": True, "blockOwnerDeletion": True}],
    }


def secret(metadata: Object, files: Mapping[str, bytes]) -> Object:
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    return SECRET.new(metadata, data=data)


def ensure(api: Api, kind: Kind, wanted: Object) -> Object:
    return mend(api, kind, api.find(kind, name_of(wanted)), wanted)


def mend(api: Api, kind: Kind, found: Object | None, wanted: Object) -> Object:
    # The digest shows what was taken out of `wanted`, which the comparison alone would miss.
    annotations = {_WANTED_ANNOTATION: short_digest(wanted)}
    wanted = wanted | {"metadata": wanted["metadata"] | {"annotations": annotations}}
    if found and (holds(found, wanted) or found["metadata"].get("deletionTimestamp")):
        return found
    return api.apply(kind, wanted, MANAGER)


def remove(api: Api, owner: Object, *child_kinds: Kind) -> None:
    for kind in child_kinds:
        found = api.find(kind, child_name(owner))
        if found and not found["metadata"].get("deletionTimestamp"):
            api.delete(kind, found)


def holds(found: Any, wanted: Any) -> bool:
    """Whether `found` has all of `wanted`. The API server adds defaults and drops empty values."""
    if found is None:
        return not wanted
    if isinstance(wanted, dict):
        return all(
            # It also rewrites quantities: 0.5 becomes 500m.
            holds(found.get(key), value) or (key in ("requests", "limits") and key in found)
            for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        return all(any(holds(item, part) for item in found) for part in wanted)
    return bool(found == wanted)
