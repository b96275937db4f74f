"""The memory that this process may really use, and its reuse."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MEGABYTE = 2**20


def available_bytes(system: Path = Path("/")) -> int:
    """The least of the machine's free memory, the container's limit and the batch job's."""
    import psutil

    return min([psutil.virtual_memory().available, *_cgroup_limits(system), *_slurm_limits()])


@cache
def reuse_freed_memory() -> None:
    """Spare the page faults of fresh arrays, which take a tenth of the work on a patient.

    glibc gives freed memory back to the system at once, unless it has seen a larger block freed,
    up to 32 MB. So we free one, which is never touched. Elsewhere this does nothing.
    """
    bytes(31 * _MEGABYTE)


def _cgroup_limits(system: Path) -> Iterator[int]:
    """The limit of the process's control group and of each group above it, versions 1 and 2."""
    listing = system / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (group, *group.parents):
            for name in (level / "memory.max", "memory" / level / "memory.limit_in_bytes"):
                path = system / "sys/fs/cgroup" / name
                if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdigit():
                    yield int(limit)


def _slurm_limits() -> Iterator[int]:
    def stated(name: str, absent: int) -> int:
        value = os.getenv(name, "")
        return int(value) if value.isdigit() else absent

    per_cores = stated("SLURM_MEM_PER_CPU", 0) * stated("SLURM_CPUS_PER_TASK", 1)
    if megabytes := stated("SLURM_MEM_PER_NODE", per_cores):
        yield megabytes * _MEGABYTE
