"""Every link in the manual leads somewhere, and the README leads to every page."""

import re

import pytest
from examples import FENCE, ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *MANUAL], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {target for target, _ in links(ROOT / "README.md")}
