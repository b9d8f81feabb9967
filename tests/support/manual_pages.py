"""The repository, and the examples in its pages."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python_blocks(page):
    """Each block is padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])
        for block in re.finditer(r"^ *```python\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    ]
