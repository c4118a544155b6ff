"""Expected texts, kept together in a file beside the tests. UPDATE_EXPECTED=1 rewrites them."""

import os
import re
from pathlib import Path


class Expected:
    def __init__(self, name):
        self.path = Path(__file__).with_name(name)
        pieces = re.split(r"^=== (.*)\n", self.path.read_text(), flags=re.MULTILINE)[1:]
        self.texts = {name: text.removesuffix("\n") for name, text in zip(pieces[::2], pieces[1::2], strict=True)}

    def check(self, name, text):
        if os.environ.get("UPDATE_EXPECTED"):
            self.texts[name] = text
            self.path.write_text("".join(f"=== {name}\n{text}\n" for name, text in self.texts.items()))
        assert text == self.texts[name]
