"""This module fills a folder with programs, so that it can serve as an image's root."""

import re
import shutil
import subprocess
from pathlib import Path


def add_programs(root, names):
    """Copies programs of the host, with their libraries. Spaces separate the names."""
    programs = [shutil.which(name, path="/usr/bin:/bin") for name in names.split()]
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    destinations = {library: library for library in re.findall(r"(/\S+) \(0x", listed)}
    for program in programs:
        destinations[program] = f"/bin/{Path(program).name}"
    for source, destination in destinations.items():
        file = root / destination.removeprefix("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, file)
