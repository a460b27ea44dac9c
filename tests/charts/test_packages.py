import pytest

from charts.helm import CHARTS, program, render
from docs.pages import PROJECT
from docs.reader import Reader

WITH_EVERY_FILE = {"prometheusRule": {"enabled": True}, "dashboards": {"enabled": True}}
HOSPITAL = {
    "invitation": "fedsilo1.a",
    "datasets": {"slides": {"claimName": "pathology"}},
    "metrics": {"enabled": True},
    "serving": {"enabled": True, "model": {"claimName": "models"}},
}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    program("helm")
    reader = Reader(tmp_path_factory.mktemp("checkout")).check_out()
    reader.follow("docs/install.md", "helm package")
    return reader.folder / "dist"


@pytest.mark.parametrize(("chart", "values"), [("fedsilo-operator", {}), ("silo-agent", HOSPITAL)])
def test_a_package_renders_as_its_folder_does(packages, chart, values):
    values = values | WITH_EVERY_FILE
    packaged = render(packages / f"{chart}-{PROJECT['version']}.tgz", values)
    assert packaged == render(CHARTS / chart, values)
    assert {"Deployment", "PrometheusRule"} <= {one["kind"] for one in packaged}
