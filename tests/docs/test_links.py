import re
from urllib.parse import urlsplit

import pytest

from docs.pages import EXAMPLES, PAGES, PROJECT, ROOT, anchors, links


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_relative_links_lead_to_a_file_and_a_heading(page):
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = ((ROOT / page).parent / url.path if url.path else ROOT / page).resolve()
        assert target.exists(), link
        assert not url.fragment or url.fragment in anchors(target.relative_to(ROOT)), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {urlsplit(link).path for link in links("README.md")} == {"README.md"}


def test_images_and_charts_are_named_by_this_version():
    naming = re.compile(r"(?:fedsilo:|silo-agent-|tag: |[vV]ersion: )(\d+\.\d+\.\d+)")
    charts = [f"charts/{name}/Chart.yaml" for name in ("fedsilo-operator", "silo-agent")]
    named = {
        (name, version)
        for name in (*PAGES, *EXAMPLES, *charts)
        for version in naming.findall((ROOT / name).read_text())
    }
    assert named == {(name, PROJECT["version"]) for name, _ in named} != set()
