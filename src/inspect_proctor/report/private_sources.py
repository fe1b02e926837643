"""Tells whether a run, a log or another file holds private items from a vault."""

import os
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files.privacy import is_in_private_folder
from inspect_proctor.results.load.open_run import open_run
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.transcripts.inspect_log.log_file import NotALogError


def is_private_log(file: Path) -> bool:
    """Tells whether a file is private. A log that cannot be read to its end is taken to be."""
    if is_in_private_folder(file):
        return True
    if not os.path.isfile(file):
        return True  # A pipe cannot be read a second time.
    try:
        origin = open_run(file, ScoreChoice()).vault
    except NotALogError:
        return False
    except InputError:
        return True
    return bool(origin and origin.private)
