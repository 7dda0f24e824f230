"""The manual's examples run, and its tables keep up with the product."""

import re
from pathlib import Path

import pytest

from streamforest import Job, Processor
from streamforest.job.mistakes import list_keys
from streamforest.runtime.monitoring.metrics import Metrics
from tests.streams import make_job

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize("text", examples("yaml"))
def test_job_examples_are_valid(text, tmp_path):
    (tmp_path / "job.yaml").write_text(text)
    assert Job.from_file(tmp_path / "job.yaml").fields


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in list_anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_job_key_is_described():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("job.md", "labels.md", "plugins.md"))
    keys = [
        re.sub(r"^(fields\[...\]\.)?((function|detector|labels\.estimator)\.)?", "", key) for key, _ in list_keys(Job)
    ]
    assert [key for key in keys if not re.search(rf"[`{{]{re.escape(key)}\b", page)] == []


def test_the_metrics_page_lists_exactly_the_metrics():
    page = (ROOT / "docs" / "metrics.md").read_text()
    listed = re.findall(r"^\| `(\w+)\S* \| (?:counter|gauge|histogram) \|", page, re.MULTILINE)
    served = [
        family.name + "_total" * (family.type == "counter")
        for family in Metrics(Processor(make_job(labels={"field": "y"}))).collect()
    ]
    assert sorted(f"streamforest_{name}" for name in listed) == sorted(served)
