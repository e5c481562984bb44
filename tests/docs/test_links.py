"""Links in the docs, and mentions of the docs in the code, must lead somewhere."""

import re

import pytest

from tests.docs.pages import FENCED, PAGES, ROOT

FOLDERS = ("benchmarks", "cli", "deploy", "examples", "learners", "producers", "schemas", "worker")


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_of_a_page(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text()))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_pages_that_the_code_names():
    files = [ROOT / "docker-compose.yml", ROOT / "Dockerfile", ROOT / "Makefile"]
    for folder in FOLDERS:
        files += [f for f in (ROOT / folder).rglob("*") if f.suffix in (".py", ".yml", ".json")]
    named = {
        link for file in files for link in re.findall(r"docs/[\w-]+\.md[#\w-]*", file.read_text())
    }
    assert named
    assert [link for link in named if not leads_somewhere(ROOT / "README.md", link)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in PAGES[1:]}
