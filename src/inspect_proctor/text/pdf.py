"""The text of a PDF."""

import io
import re
from functools import partial

from inspect_proctor.text import parser_process
from inspect_proctor.text.cpu_limit import TooLargeError, UnreadableError

MAX_PAGES = 5000
MAX_SECONDS = 600


def text_of(data: bytes, limit: int) -> str:
    """`limit` caps what its pages unpack to. Raises `UnreadableError`."""
    return parser_process.run(partial(_extracted, data, limit), MAX_SECONDS)


def _extracted(data: bytes, limit: int) -> str:
    import pypdf

    pages = []
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        if len(reader.pages) > MAX_PAGES:
            raise TooLargeError
        for page in reader.pages:
            contents = page.get_contents()
            if (limit := limit - (0 if contents is None else len(contents.get_data()))) < 0:
                raise TooLargeError
            pages.append(page.extract_text())
            if (limit := limit - len(pages[-1])) < 0:
                raise TooLargeError
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableError("the PDF is damaged or locked") from error
    return re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", "\n\n".join(pages))
