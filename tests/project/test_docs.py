"""The README and docs/ agree with the program."""

import re
import subprocess
import sys

from support.harness import ROOT, gpuwhy


def test_the_page_of_findings_is_current():
    command = [sys.executable, ROOT / "tools/findings_page.py", ROOT / "knowledge"]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert page == (ROOT / "docs/findings.md").read_text(), "run `make docs`"


def test_the_readme_shows_a_real_run():
    shown = re.search(r"\$ gpuwhy (explain .*)\n((?s:.*?))```", (ROOT / "README.md").read_text())
    output = gpuwhy(*shown[1].split(), cwd=ROOT).stdout
    assert output.startswith(shown[2].removesuffix("  ...\n"))


def test_every_link_in_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], f"{page}: #{anchor}"  # fmt: skip
