"""The manual names only commands, files and headings that exist."""

import re
import shlex

import pytest

from rover_dqn.cli import build_parsers
from tests.support.paths import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "unity_envs/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_commands_parse(page):
    for line in re.findall(
        r"^rover-dqn ((?:train|evaluate|drive|check|scan) .*)", page.read_text(), re.M
    ):
        assert not build_parsers()[0].parse_known_args(shlex.split(line, comments=True))[1], line


@each_page
def test_links_and_paths_exist(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    for path in re.findall(
        r"(?<![\w/])(?:\.\./)?((?:benchmarks|config|examples|rover_dqn|tests|worlds)/[\w/]+\.\w+)",
        text,
    ):
        assert (ROOT / path).exists(), path
