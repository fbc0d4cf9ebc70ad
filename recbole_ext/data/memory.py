"""How much memory there is, and the refusal of what needs more."""

from decimal import Decimal
from pathlib import Path

import psutil
import torch

from recbole_ext.errors import UserError

HOST = torch.device("cpu")
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = CGROUP_LIMIT.read_text().strip() if CGROUP_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def require_memory(what: str, needed: int, cure: str, device: torch.device = HOST) -> None:
    if needed > (available := memory_bytes(device)):
        owner = "the GPU's" if device.type == "cuda" else "this machine's"
        raise UserError(
            f"{what} needs at least {Decimal(needed) / 2**30:,.0f} GB; "
            f"the limit is {owner} {available / 2**30:.0f} GB of memory. {cure}."
        )
