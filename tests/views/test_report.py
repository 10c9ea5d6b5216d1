"""The report, in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import cli, need, write


@pytest.fixture
def show(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(browser, "Chromium is not installed")
    trouble = []
    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=browser, args=["--disable-background-networking"])
            .new_context(offline=True)
            .new_page()
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))

        def open_report(root):
            cli("report", root, "--output", tmp_path / "report.html")
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_report
    assert trouble == []


def names(page):
    return page.locator("#leaderboard tbody td:nth-child(2)")


def test_it_sorts_filters_and_draws(sample, show):
    page = show(sample("pycls"))
    expect(names(page).first).to_have_text("000006")
    expect(page.locator("#curves .scatterlayer .trace")).to_have_count(5)
    expect(page.locator("#failures summary")).to_have_text(["gpu_oom: 1", "nan: 1"])
    for plot in ("#parameters", "#histogram", "#disk-runs"):
        expect(page.locator(f"{plot} .point").first).to_be_visible()
    page.get_by_role("button", name="OPTIM.BASE_LR").click()
    expect(names(page).first).to_have_text("000003")
    page.select_option("#state", "done")
    expect(names(page)).to_have_count(2)
    page.fill("#filter", "lr=0.4")
    expect(names(page)).to_have_text(["000000"])


def test_untrusted_text_stays_text(root, show):
    attack = "<img src=x onerror=window.owned=1>"
    for name, note in (
        (attack, "</script><script>window.owned=1</script>"),
        ("{{data}}", '<a href="https://example.org">x</a>'),
    ):
        write(root / name / "config.json", json.dumps({attack: note, "token": "hunter2" + name}))
        write(root / name / "train.log", f"epoch=1 val_loss=1\n{attack} Segmentation fault\n")
    page = show(root)
    expect(names(page)).to_have_text([attack, "{{data}}"])
    assert (page.evaluate("window.owned"), page.locator("img, svg a").count(), "hunter2" in page.content()) == (
        None,
        0,
        False,
    )


def test_two_thousand_runs(root, show):
    for number in range(2000):
        rows = "".join(f"step={step} val_loss={1 + number / 2000 + 1 / step:.4f}\n" for step in range(1, 200))
        write(root / f"run{number}/train.log", f"Namespace(lr={number})\n{rows}")
    page = show(root)
    expect(names(page)).to_have_count(100)
    expect(page.locator("#curves .scatterlayer .trace")).to_have_count(11)
    page.fill("#filter", "run1999")
    expect(names(page)).to_have_text(["run1999"])
