"""Lists and kills the processes of a sandbox, for its init."""

from __future__ import annotations

import os
import signal

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Process:
    """One process, as its /proc/PID/stat describes it."""

    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()
        self.pid = pid
        self.parent = int(fields[1])
        self.session = int(fields[3])
        self.threads = int(fields[17])
        # A process whose first thread has exited shows as a zombie while the others run.
        self.alive = fields[0] != b"Z" or self.threads > 1
        # The start time tells it from a later process with the same pid.
        self.identity = f"{pid}@{int(fields[19])}"
        self.resident_bytes = int(fields[21]) * _PAGE_BYTES

    def anonymous_bytes(self) -> int:
        """Returns its share of the memory that no file backs.

        This is more exact than `resident_bytes`, and slower to read.
        """
        try:
            with open(f"/proc/{self.pid}/smaps_rollup", "rb") as file:
                lines = [line.split() for line in file]
        except OSError:
            return self.resident_bytes
        kilobytes = sum(int(line[1]) for line in lines if line[0] in (b"Pss_Anon:", b"Pss_Shmem:"))
        return kilobytes * 1024


def running() -> list[Process]:
    """Returns every process but init."""
    found = []
    for name in os.listdir("/proc"):
        if name.isdigit() and name != "1":
            try:
                with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                    found.append(Process(int(name), file.read(2048)))
            except (OSError, IndexError):
                continue
    return found


def send(pid: int, number: int) -> None:
    """Sends a signal, unless the process has already gone."""
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return


def kill_session(leader: int) -> None:
    """Kills a command's process group, and whatever else is in its session."""
    send(-leader, signal.SIGKILL)
    for process in running():
        if process.session == leader:
            send(process.pid, signal.SIGKILL)


def _is_tool_server(pid: int) -> bool:
    """Returns whether a process is the server of Inspect's sandbox tools."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return b"-sandbox-tools\0server" in file.read(4096)
    except OSError:
        return False


def kill_all_but(spared: list[str]) -> int:
    """Kills every process but the spared and their descendants, and returns how many were alive.

    One that is being killed still counts, so a caller repeats this until it returns 0.
    """
    if not spared:
        # One signal to all is atomic with respect to fork, so a fast forker cannot outrun it.
        alive = [process for process in running() if process.alive]
        send(-1, signal.SIGKILL)
        return len(alive)
    send(-1, signal.SIGSTOP)
    processes = running()
    safe_pids = _pids_to_spare(processes, spared)
    to_kill = [process for process in processes if process.pid not in safe_pids and process.alive]
    for process in to_kill:
        send(process.pid, signal.SIGKILL)
    send(-1, signal.SIGCONT)
    return len(to_kill)


def _pids_to_spare(processes: list[Process], spared: list[str]) -> set[int]:
    """Returns the pids of the processes whose identity is in `spared`, and of their descendants."""
    pids = {process.pid for process in processes if process.identity in spared}
    # The tool server starts the agent's commands, even if a set-up script started the server.
    tool_servers = set(filter(_is_tool_server, pids))
    candidates = [process for process in processes if process.parent not in tool_servers]
    while True:
        children = {process.pid for process in candidates if process.parent in pids}
        if children <= pids:
            return pids
        pids |= children
