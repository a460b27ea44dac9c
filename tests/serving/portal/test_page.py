"""The page, in headless Chromium."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from fedsilo.data.images import decode_image
from fedsilo.data.synthetic import generate_images
from serving.portal.site import Site
from serving.stack import TOOL, make_model

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture
async def page(stack):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        yield await browser.new_page()
        await browser.close()


@pytest.fixture
def slide(tmp_path):
    """A real BreakHis image, where there is one."""
    if data := os.environ.get("FEDSILO_TEST_DATA"):
        return min(Path(data, "breakhis").rglob("SOB_M_*-001.*"))
    return min(generate_images(tmp_path / "made", patients=2).parent.glob("images/*"))


async def test_a_clinician_asks_corrects_and_gets_a_new_answer(stack, page, slide, tmp_path):
    classes, notes = ["benign", MARKUP], {"temperature": 1.3, "classBalance": True}
    old, new = (
        make_model(tmp_path / f"v{seed}", seed=seed, classes=classes, notes=notes)
        for seed in range(2)
    )
    site, requests, faults = await Site(stack).start(old), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("dialog", lambda dialog: dialog.accept())
    await page.clock.install()
    assert "default-src 'none'" in (await page.goto(site.url)).headers["content-security-policy"]

    async def sign_in(token):
        await page.get_by_label("Your token").fill(token)
        await page.get_by_role("button", name="Sign in").click()

    async def painted():
        return await page.locator("#picture").evaluate("canvas => canvas.toDataURL()")

    await sign_in("guess")
    await expect(page.get_by_role("alert")).to_contain_text("token is wrong")
    await sign_in(site.token("ann", curator=True))
    await expect(page.get_by_text("not a medical device")).to_be_visible()

    await page.set_input_files("#files", slide)
    direct = await stack.client.ask(TOOL, [slide.read_bytes()])
    given = direct.case.label
    await expect(page.locator("#answer")).to_have_text(given)
    await expect(page.locator(".chosen")).to_contain_text(f"{direct.case.probabilities[given]:.0%}")
    await expect(page.locator("#model")).to_contain_text(direct.model.version)
    await expect(page.locator("#notes")).to_contain_text("equally common")
    await expect(page.locator("#legend")).to_be_visible()
    with_heat = await painted()
    await page.get_by_label("Heat map").uncheck()
    assert await painted() != with_heat

    (other,) = set(classes) - {given}
    await page.get_by_role("button", name="Wrong", exact=True).click()
    await page.get_by_label("The right label").select_option(other)
    await page.locator("#keep").click()
    await expect(page.locator("#keep-note")).to_contain_text("Untick")
    (case,) = (await site.user("ann")("GET", "cases"))["items"]
    assert (case["label"], case["imagesKept"], case["answers"][0]["wrong"]) == (other, True, True)
    await page.locator("#keep").click()
    await expect(page.locator("#keep-note")).to_contain_text("Not kept")
    assert not site.kept_files()

    # The portal has no image now, so the new answer can only come through this tab.
    version = await site.serve(new)
    await page.clock.run_for(5000)
    await expect(page.locator("#model")).to_contain_text(version)
    await expect(page.locator("#earlier")).to_contain_text("you marked wrong")

    await page.reload()
    await page.get_by_text("new answer", exact=True).click()
    await expect(page.get_by_text("none was kept")).to_be_visible()
    await page.get_by_role("button", name="Delete this case").click()
    await expect(page.get_by_text("None yet")).to_be_visible()

    decode_image(slide.read_bytes()).save(tiff := tmp_path / "scan.tif")
    await page.set_input_files("#files", [tiff, slide])
    await expect(page.locator("#thumbnails canvas")).to_have_count(2)
    await page.set_input_files("#files", [slide, Path(__file__)])
    await expect(page.get_by_role("alert")).to_have_text(re.compile(r"test_page\.py: .*not a PNG"))

    await page.get_by_role("button", name="Data sets").click()
    await page.locator("#upload-label").select_option(MARKUP)
    await page.set_input_files("#upload-files", slide)
    await page.get_by_role("button", name="Upload").click()
    await expect(page.locator("#datasets")).to_contain_text(f"{MARKUP} 1")
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("Your token")).to_be_visible()
    assert all(url.startswith(site.url) for url in requests)
    assert faults == []
