"""Builds a system call filter for the two things that namespaces leave open.

Kernel keyrings are shared with the host and outlive a sandbox, so they could carry one trial's
notes to the next. `prlimit` on PID 1 would let an agent break its init, or the grader's commands.

The filter does one thing more for an image's root user. A sandbox has a single user id, so a change
of a file's owner or of a process's groups would fail, and with it `tar`, `cp -a` and every package
manager. Those calls succeed and do nothing.
"""

from __future__ import annotations

import errno
import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    """The numbers of the filtered system calls on one architecture."""

    keyring: tuple[int, ...]
    """These are add_key, request_key and keyctl."""
    prlimit: int
    ownership: tuple[int, ...] = ()
    """These are the kinds of chown, and setgroups."""


class _Instruction(NamedTuple):
    """One instruction of classic BPF. A jump is the number of instructions to skip."""

    operation: int
    operand: int
    jump_if_true: int = 0
    jump_if_false: int = 0


MACHINES = ("x86_64", "aarch64")

# The keys are the kernel's AUDIT_ARCH values. A 64-bit machine can run 32-bit programs too.
_CALLS = {
    0xC000003E: _Calls((248, 249, 250), 302, (92, 93, 94, 260, 116)),  # x86_64
    0x40000003: _Calls((286, 287, 288), 340),  # i386
    0xC00000B7: _Calls((217, 218, 219), 261, (54, 55, 159)),  # aarch64
    0x40000028: _Calls((309, 310, 311), 369),  # arm
}
_X32_BIT = 0x40000000

# These are the operations.
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_RETURN = 0x06

# These are the offsets of what can be loaded, in `struct seccomp_data`.
_CALL_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16

# These are the verdicts. The second returns an errno of 0 without making the call.
_ALLOW = 0x7FFF0000
_PRETEND_SUCCESS = 0x50000
_REFUSE = 0x50000 | errno.EPERM


def program(for_root: bool = False) -> bytes:
    """Returns the filter in the form that bubblewrap reads. It refuses other architectures."""
    instructions = [_Instruction(_LOAD, _ARCHITECTURE)]
    for architecture, calls in _CALLS.items():
        block = _filter_calls(calls, for_root)
        instructions.append(_Instruction(_IF_EQUAL, architecture, jump_if_false=len(block)))
        instructions += block
    instructions.append(_Instruction(_RETURN, _REFUSE))
    return b"".join(
        struct.pack("HBBI", operation, jump_if_true, jump_if_false, operand)
        for operation, operand, jump_if_true, jump_if_false in instructions
    )


def _filter_calls(calls: _Calls, for_root: bool) -> list[_Instruction]:
    """Returns the instructions that give the verdict on any call of one architecture."""
    block = [_Instruction(_LOAD, _CALL_NUMBER), _Instruction(_AND, 0xFFFFFFFF ^ _X32_BIT)]
    for call in calls.keyring:
        block += _return_if_equal(call, _REFUSE)
    if for_root:
        for call in calls.ownership:
            block += _return_if_equal(call, _PRETEND_SUCCESS)
    refuse_for_init = [_Instruction(_LOAD, _FIRST_ARGUMENT), *_return_if_equal(1, _REFUSE)]
    block.append(_Instruction(_IF_EQUAL, calls.prlimit, jump_if_false=len(refuse_for_init)))
    return [*block, *refuse_for_init, _Instruction(_RETURN, _ALLOW)]


def _return_if_equal(value: int, verdict: int) -> list[_Instruction]:
    return [_Instruction(_IF_EQUAL, value, jump_if_false=1), _Instruction(_RETURN, verdict)]
