import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "_native",
    "stats",
    "inputs",
    "text",
    "encoding",
    "counting",
    "textbook",
    "streaming",
    "selection",
    "offline",
    "storage",
    "models",
    "io",
    "distributed",
    "kafka",
    "serving",
    "cli",
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_the_examples_in_the_docs_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    program = "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_imports_point_one_way():
    for path in (ROOT / "nbstream").glob("*/**/*.py"):
        above = LAYERS[LAYERS.index(path.relative_to(ROOT).parts[1]) + 1 :]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.module.startswith(tuple(f"nbstream.{name}" for name in above)), path


@pytest.mark.parametrize("script", ["nbstream", "nbstream-spam", "nbstream-feed"])
def test_help_loads_no_heavy_library(script):
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name(script), "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(numba|pyarrow|pandas|numpy)$", done.stderr, re.MULTILINE)
