"""Redraw the manual's figures, by running the pages that save them."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    matplotlib.use("agg")
    matplotlib.rcParams["savefig.dpi"] = 80
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for page in DOCS.parent / "README.md", *DOCS.glob("*.md"):
            if shown := re.findall(r"images/(\w+\.png)", text := page.read_text(encoding="utf-8")):
                exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)), {})
                for name in shown:
                    shutil.move(name, DOCS / "images" / name)
