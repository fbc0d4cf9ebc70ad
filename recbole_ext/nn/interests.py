"""DDSRec's split of a history into trend and discrete interests (Eq. 1), and the encoders of the trend (Eq. 2-4)."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from recbole_ext.nn.basics import Dropout, attention_bias
from recbole_ext.nn.encoder import TransformerEncoder, rows_of_queries
from recbole_ext.nn.head import unit
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.products import Linear
from recbole_ext.settings.networks import EncoderSettings, SplitSettings

SOFTNESS = 0.1  # of the sigmoid whose gradient stands in for that of the threshold


class AdaptiveSplit(nn.Module):
    """Items near the proxy of the latest ones are the trend. The latest item always is."""

    def __init__(self, size: int, settings: SplitSettings) -> None:
        super().__init__()
        self.settings = settings
        self.projection = nn.Parameter(torch.eye(size))  # W_s; from a random start, hardly an item passes

    def forward(self, embedded: Tensor, batch: Packed) -> tuple[Tensor, Tensor]:
        """Masks [R, W, W] of the trend and discrete items of the prefix that ends at each slot.

        Their values are 0 and 1. Their gradient is a sigmoid's, and reaches W_s but not the item table.
        """
        items = embedded.detach().view(*batch.items.shape, -1)
        visible, distances = batch.visible(), batch.distances()
        with torch.autocast(items.device.type, enabled=False) if not items.is_meta else nullcontext():
            recent = (
                items if self.settings.proxy_items == 1 else (visible * (distances < self.settings.proxy_items)) @ items
            )
            margin = unit(recent @ self.projection.T) @ unit(items).transpose(1, 2) - self.settings.trend_threshold
        trend = margin.detach().clone().ge_(0)  # Eq. 1
        if margin.requires_grad:
            soft = (margin / SOFTNESS).sigmoid()
            trend = trend + (soft - soft.detach())
        latest = (distances == 0).float()
        trend = trend * (visible - latest) + latest
        return trend, visible - trend


def of_queries(mask: Tensor, batch: Packed) -> Tensor:
    """[R, W, W] -> [P, W]"""
    return batch.from_grid(rows_of_queries(mask[:, None], batch)[:, 0])


class TrendEncoder(nn.Module):
    """Turns each query's trend items into h_m. Subclass it to try another sequence model."""

    shares_prefixes = True  # False gives every prefix a sequence of its own

    def forward(self, embedded: Tensor, batch: Packed, trend: Tensor) -> Tensor:
        """Item vectors [T, d] and the trend mask [R, W, W] -> [P, d]."""
        raise NotImplementedError


class TrendTransformer(TrendEncoder):
    """With one block the split is just an attention mask, so one pass serves every prefix exactly."""

    def __init__(self, settings: EncoderSettings, width: int) -> None:
        super().__init__()
        self.encoder = TransformerEncoder(settings, width)
        self.shares_prefixes = settings.n_layers == 1

    def forward(self, embedded: Tensor, batch: Packed, trend: Tensor) -> Tensor:
        if not self.shares_prefixes:  # every slot takes the split of its sequence's last slot
            last = torch.arange(batch.width, device=trend.device) + batch.remaining
            trend = trend.gather(1, last[..., None].expand_as(trend))
        bias = attention_bias(trend.detach()) + (trend - trend.detach())  # log(mask), with its slope at 1
        return self.encoder(embedded, batch, bias=bias).states


class TrendConvolution(TrendEncoder):
    """TEDDY's: two causal convolutions with residuals and layer norm. The last slot sees seven trend items."""

    KERNEL = 4

    def __init__(self, settings: EncoderSettings, width: int) -> None:
        super().__init__()
        size = settings.hidden_size
        self.convolutions = nn.ModuleList(Linear(self.KERNEL * size, size) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))
        self.dropout = Dropout(settings.input_dropout_prob)
        self.output = Linear(size, size)

    def forward(self, embedded: Tensor, batch: Packed, trend: Tensor) -> Tensor:
        reach = 2 * self.KERNEL - 1
        trend = nn.functional.pad(of_queries(trend, batch), (reach, 0))
        places = (trend.detach() * torch.arange(trend.shape[1], device=trend.device)).topk(reach).values.flip(1).long()
        present = trend.gather(1, places)[..., None]  # an absent item has place 0, in the padding
        slots = (batch.slots - batch.slots % batch.width)[:, None] + (places - reach).clamp(min=0)
        hidden = (
            self.dropout(self.norms[0](embedded)).index_select(0, slots.flatten()).unflatten(0, slots.shape) * present
        )
        for convolution, norm in zip(self.convolutions, self.norms[1:], strict=True):
            steps = hidden.shape[1] - self.KERNEL + 1
            spans = torch.stack([hidden[:, step : step + self.KERNEL].flatten(1) for step in range(steps)], 1)
            hidden = norm(hidden[:, -steps:] + convolution(spans).relu()) * present[:, -steps:]
        return self.output(hidden[:, -1])


TREND_ENCODERS = {"transformer": TrendTransformer, "convolution": TrendConvolution}
