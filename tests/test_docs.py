"""The examples of each page of the manual run in order, as a reader would run them."""

import re
from pathlib import Path
from textwrap import dedent

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(text):
    """Each block's code, after enough blank lines that a traceback gives the page's own line."""
    return [
        "\n" * text.count("\n", 0, block.start(2)) + dedent(block[2])
        for block in BLOCK.finditer(text)
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    blocks = examples(text)
    assert len(blocks) == text.count("```python\n"), "a block is not closed"
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    namespace = {"__name__": "__main__"}
    try:
        for code in blocks:
            exec(compile(code, str(page), "exec"), namespace)
    finally:
        plt.close("all")
