"""`schedule: decay`: the rate rises, holds until validation levels off, and then falls to zero in as many epochs."""

from typing import Any

WARM_UP = 40  # steps, or half an epoch if that is less
MIN_HOLD, BLIND_HOLD = 5, 8  # epochs at the full rate: at least, and without validation
LEVEL = 0.0075  # the relative gain for each of the last third of the epochs below which validation has levelled off
CLEARLY_WORSE = 0.05  # an epoch of the decay replaces the best so far, unless it is this much worse


def has_levelled_off(curve: list[dict[str, Any]]) -> bool:
    """Judged by NDCG without a cut-off, which every case moves, so that it is far less noisy than NDCG@10."""
    scores = {entry["epoch"]: entry["smooth"] for entry in curve if "smooth" in entry}
    epoch, before = len(curve), 2 * len(curve) // 3
    earlier = [score for at, score in scores.items() if at <= before]
    if epoch < MIN_HOLD or epoch not in scores or not earlier:
        return False
    # A fixed bound would not do: a curve that rises with the epoch's logarithm gains the same in every last third.
    return scores[epoch] <= (1 + LEVEL * (epoch - before)) * max(earlier)


def share_of_rate(epoch: int, step: int, n_steps: int, hold: int | None, last: int) -> float:
    """For a step, counted from 0, of an epoch, counted from 1. `hold` is None until the decay has been decided."""
    warm = min(1.0, (step + 1) / min(WARM_UP, n_steps / 2)) if epoch == 1 else 1.0
    if hold is None:
        return warm
    return min(warm, (last - (epoch - 1 + (step + 0.5) / n_steps)) / (last - hold))
