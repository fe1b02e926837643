"""Extracts the text of an untrusted PDF, in a process whose time and memory are capped."""

import io
import re
from functools import partial

from inspect_proctor.text import parser_process
from inspect_proctor.text.cpu_limit import TooLargeError, UnreadableError

MAX_PAGES = 5000
MAX_SECONDS = 600


def text_of(data: bytes, limit: int) -> str:
    """Returns a PDF's text. `limit` caps what its pages unpack to. Raises `UnreadableError`."""
    return parser_process.run(partial(_extract_in_worker, data, limit), MAX_SECONDS)


def _extract_in_worker(data: bytes, limit: int) -> str:
    import pypdf

    pages = []
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        if len(reader.pages) > MAX_PAGES:
            raise TooLargeError
        for page in reader.pages:
            contents = page.get_contents()
            if contents is not None:
                limit -= len(contents.get_data())
            if limit < 0:
                raise TooLargeError
            text = page.extract_text()
            pages.append(text)
            limit -= len(text)
            if limit < 0:
                raise TooLargeError
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableError("the PDF is damaged or locked") from error
    # Join the words that a hyphen splits at the end of a line.
    return re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", "\n\n".join(pages))
