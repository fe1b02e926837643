"""The manual's code blocks."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


class Block(NamedTuple):
    language: str
    text: str
    shown: str = ""
    """What the page says that it prints: in a session, or in a plain block that follows it."""

    @property
    def commands(self):
        """A script is one command. A synopsis is taken with every option that it offers."""
        if self.language != "sh":
            return []
        if self.text.startswith("#!"):
            return [self.text.split("\n", 1)[1].strip()]
        text = re.sub(r"\s*\\\n\s*", " ", re.sub(r"(?m)(^|\s+)# .*", "", self.text))
        text = re.sub(r"(?<= )\[(--[^]]*)\]", r"\1", text)
        return [line for line in text.splitlines() if line]


def blocks(page):
    found, previous = [], None
    for token in MarkdownIt().parse(PAGES[page].read_text()):
        language, text = token.info.strip(), token.content
        if token.type == "fence" and language == "console":
            session = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text)
            found += [Block("sh", command, shown) for command, shown in session]
        elif token.type == "fence" and not language and previous == ("fence", "sh"):
            found[-1] = found[-1]._replace(shown=text)
        elif token.type in ("fence", "code_block"):
            found.append(Block(language, text))
        previous = token.type, language
    return found
