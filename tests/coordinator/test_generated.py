from pathlib import Path

import pytest

from fedsilo_operator.crds import definitions
from fedsilo_operator.generate import generated_files

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", generated_files(), ids=str)
def test_it_is_up_to_date(path):
    assert (ROOT / path).read_text() == generated_files()[path], "Run `make generate`."


def undescribed(schema, path):
    for name, field in schema.get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        for part in (field, field.get("items", {}), field.get("additionalProperties", {})):
            yield from undescribed(part, f"{path}.{name}")


@pytest.mark.parametrize("crd", definitions(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_kubectl_explain_has_words_for_every_field(crd):
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert [*undescribed(fields["spec"], "spec"), *undescribed(fields["status"], "status")] == []
