"""How much memory is free, and the refusal of whatever cannot fit in it."""

import contextlib
import decimal
import functools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from rlsim.core.errors import InputError

_ALWAYS_THERE = 10**7
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
"""For versions 2 and 1: the limit, the use, and the entries of memory.stat that can be freed."""


def available() -> int:
    """Bytes that this process can still take: of the machine, its container and its `ulimit`."""
    return max(min([psutil.virtual_memory().available, *_left_by_limits()]), 0)


def _left_by_limits() -> Iterator[int]:
    if sys.platform != "linux":
        return
    process = psutil.Process()
    for kind, taken in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - getattr(process.memory_info(), taken)
    for group, controller in _limiting_cgroups(_MEMBERSHIP, _CGROUPS):
        limit_file, use_file, cached = _CGROUP_FILES[controller]
        with contextlib.suppress(OSError, ValueError):
            stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            used = int((group / use_file).read_text()) - sum(int(stats.get(k, 0)) for k in cached)
            yield int((group / limit_file).read_text()) - used


@functools.cache
def _limiting_cgroups(membership: Path, root: Path) -> list[tuple[Path, str]]:
    """This process's groups and their ancestors, where they limit memory."""
    groups = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for place in (own, *own.parents) if controller in _CGROUP_FILES else ():
            group = root / controller / place
            with contextlib.suppress(OSError, ValueError):  # hidden in a container, or "max"
                limit = int((group / _CGROUP_FILES[controller][0]).read_text())
                if limit < psutil.virtual_memory().total:
                    groups.append((group, controller))
    return groups


def spare(needs: Mapping[str, int]) -> int:
    """The bytes left over from these needs, each named with its remedy. Too many are refused."""
    needed, free = sum(needs.values()), available()
    if needed > free:
        raise InputError(
            f"this needs about {_gigabytes(needed, decimal.ROUND_UP)} and "
            f"{_gigabytes(free, decimal.ROUND_DOWN)} is free, "
            f"mostly for {max(needs, key=needs.__getitem__)}"
        )
    return free - needed


def refuse_oversize(n_bytes: int, what: str) -> None:
    """Raise `rlsim.InputError` if `n_bytes` cannot fit in free memory, before you allocate them.

    `what` names the thing and then the remedy, as in "a table of counts; give fewer states".
    """
    if n_bytes > _ALWAYS_THERE:  # asking the system takes longer than making so little
        spare({what: n_bytes})


@contextlib.contextmanager
def shortage_explained() -> Iterator[None]:
    """For a need that nothing had declared. The notes say which plugin it was."""
    try:
        yield
    except MemoryError as error:
        asked = str(error).partition(" and data type")[0]
        details = "".join(
            f" ({each})" for each in (asked, *getattr(error, "__notes__", ())) if each
        )
        raise InputError(
            f"memory ran out{details}; make the problem, the parameters or the sweep smaller"
        ) from error


def _gigabytes(n_bytes: int, rounding: str) -> str:
    with decimal.localcontext(rounding=rounding):
        return f"{decimal.Decimal(int(n_bytes)) / 10**9:,.1f} GB"
