"""report.html, in a real browser."""

import json
import shutil
from contextlib import contextmanager
from wsgiref.util import setup_testing_defaults

import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna_dashboard import wsgi
from playwright.sync_api import sync_playwright

from search import api, report
from tests.helpers import SLOW_MODEL
from tests.without_ray import without_ray
from trainables.data.datasets.synthetic import sample_interactions

MARKUP = "<img src=x onerror=alert(1)><b>{{7}}&amp;"
MODEL_MARKUP = "<i>own<a href='x'>"


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    if not found:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    table = sample_interactions(120, 150).replace({"u1": f"</script>{MARKUP}"})
    table.rename(columns={"item": "</script><u>"}).to_csv(home / f"{MARKUP}.csv", index=False)
    (home / f"{MODEL_MARKUP}.py").write_text(SLOW_MODEL.replace("0.02", "0"))
    with without_ray():
        return api.search(
            [str(home / f"{MODEL_MARKUP}.py"), "lightgcn"],
            home / f"{MARKUP}.csv",
            trials=24,
            set={"embedding_dim": 8, "epochs": 160},
            reading={"columns": "user,item", "header": True},
            out=home / "out",
        ).folder


@contextmanager
def opened(browser, file, width=1200):
    page = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
    trouble = []
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url != file.as_uri() and trouble.append(asked.url))
    page.goto(file.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    page.wait_for_function("() => !document.querySelector('.plot:not(:has(.main-svg))')")
    yield page
    assert trouble == []
    page.close()


@pytest.mark.parametrize("width", [1200, 360])
def test_the_plots_draw_offline_and_markup_stays_text(browser, folder, width):
    with opened(browser, folder / "report.html", width) as page:
        plots = page.locator(".plot").count()
        assert plots == page.locator(".plot:has(.point, .js-line)").count() > 15
        assert page.locator(".plot:has(.bars)").count() >= 1
        assert MARKUP in page.inner_text("h1")
        assert "</script><u>" in page.inner_text("body")
        assert {MODEL_MARKUP, "pruned"} <= set(page.locator(".legendtext").all_text_contents())
        assert page.locator("body :is(img, b, i, u, a)").count() == 0
        assert page.locator(".verdict li").count() >= 2
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("lines", [0, 3, 20])
def test_it_is_rebuilt_from_a_search_under_way(browser, folder, lines, command, tmp_path):
    journal = shutil.copytree(folder, tmp_path / "running") / "journal.log"
    begun = b"".join(journal.read_bytes().splitlines(keepends=True)[:lines]) + b'{"op_co'
    journal.write_bytes(begun)
    assert command(report, "running")[:2] == (0, "running/report.html\n")
    assert journal.read_bytes() == begun
    with opened(browser, tmp_path / "running" / "report.html") as page:
        assert "There is no verdict yet" in page.inner_text("body")
        assert (page.locator(".plot").count() > 0) == (lines == 20)


def test_the_journal_opens_in_optuna_dashboard(folder):
    app = wsgi(JournalStorage(JournalFileBackend(str(folder / "journal.log"))))
    request, statuses = {"PATH_INFO": "/api/studies/0"}, []
    setup_testing_defaults(request)
    body = b"".join(app(request, lambda status, *_: statuses.append(status)))
    assert statuses == ["200 OK"]
    assert len(json.loads(body)["trials"]) == 24
