"""The Python examples that need no download. Each checks its own results."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "name", ["edit_graph", "fine_tune", "train_classifier", "serve", "use_package"]
)
def test_example(name):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout


@pytest.mark.parametrize(
    ("name", "page"), [("operator_page.py", "operators.md"), ("speed_chart.py", "speed.svg")]
)
def test_a_generated_page_is_current(name, page):
    """If not, `make docs` writes it again."""
    tool = EXAMPLES.parent / "tools" / name
    made = subprocess.run([sys.executable, tool], capture_output=True, check=True).stdout
    assert made == (EXAMPLES.parent / "docs" / page).read_bytes()
