"""The fast path as an ONNX graph, traced from the model's own modules."""

import json
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.errors import UserError
from recbole_ext.nn.histories import TIME
from recbole_ext.nn.packing import Packed
from recbole_ext.serving.lists import Lister
from recbole_ext.serving.vectors import item_vectors, queries_of

OPSET, MAX_BYTES = 18, 2**31 - 2**24  # protobuf's limit on a file
CURE = "Use --format=vectors, or `recbole-ext serve`."


class FastPath(nn.Module):
    """Items are numbered in the order in which the pipeline breaks ties, because TopK prefers the lower index.

    It takes the lister's model for its own.
    """

    def __init__(self, lister: Lister, k: int) -> None:
        super().__init__()
        self.model, self.mask_seen = lister.adapter.model, lister.options().policy.mask_seen
        self.k, self.timed = min(k, lister.dataset.item_num - 1), TIME in lister.reader.fields
        self.order = nn.Buffer(F.pad(lister.ranker.ties.precedence[1:].argsort(descending=True) + 1, (1, 0)))
        self.vectors = nn.Buffer(item_vectors(lister.adapter)[self.order].T.contiguous())
        with torch.no_grad():  # as a plain table, with any map of the titles already applied
            self.model.item_embedding = nn.Embedding.from_pretrained(self.model.item_embedding.whole())
        self.popularity = nn.Buffer(lister.saved.popularity.float()[self.order])

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Histories [B, L], with 0 wherever there is no item. The best items and scores [B, k], and queries [B, d]."""
        history = F.pad(history, (1, 0))
        queries = self.model.head.queries(self.model.encode(self._packed(self.order[history])).states)
        scores = torch.where((history > 0).any(1, keepdim=True), queries @ self.vectors, self.popularity)
        best, items = scores.scatter(1, history if self.mask_seen else history[:, :1], -math.inf).topk(self.k)
        return items * (best > -math.inf), best, queries

    def _packed(self, history: Tensor) -> Packed:
        """Each history has a row to itself, and ends where the row does."""
        window, appended = self.model.max_seq_length, self.model.feed.appended
        width, present = window + appended, (history > 0).long()
        counts = present.sum(1, keepdim=True)
        places = (window - counts + present.cumsum(1)).clamp(min=0) * present  # from 1; 0 takes what is left out
        items = F.pad(history.new_zeros(history.shape[0], window + 1).scatter(1, places, history)[:, 1:], (0, appended))
        steps, rows = torch.arange(width), torch.arange(history.shape[0])
        positions = steps - (window - counts).clamp(min=0)
        return Packed(
            items=items,
            origins=items.flatten(),
            positions=positions.clamp(min=0),
            remaining=(width - 1 - steps) * (positions >= 0),
            slots=rows * width + width - 1,
            columns=torch.full_like(counts, width - 1),
            cells=rows,
            n_items=0,
            events={TIME: torch.full_like(items, math.nan, dtype=torch.float64)} if self.timed else {},
        )


def fast_path_graph(lister: Lister, k: int, about: dict[str, Any]) -> bytes:
    """`about` and the items' ids become its metadata, each value as JSON."""
    path, name = FastPath(lister, k).eval(), lister.config["model"]
    if 2 * path.vectors.nbytes > MAX_BYTES:
        raise UserError(f"The item vectors do not fit an ONNX file's 2 GB. {CURE}")
    _require_same_queries(path, lister)
    sizes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    try:
        with _quiet(), torch.no_grad():
            traced = torch.export.export(
                path, (torch.ones(3, 5, dtype=torch.int64),), dynamic_shapes=[sizes], strict=True
            )
            program = torch.onnx.export(
                traced,
                dynamic_shapes=[{0: "batch", 1: "length"}],
                input_names=["history"],
                output_names=["items", "scores", "query"],
                opset_version=OPSET,
                verbose=False,
            )
    except Exception as error:  # tracing fails in many ways, each with pages of text
        raise UserError(
            f"{name}'s encoder cannot be traced for any batch size ({type(error).__name__}). {CURE}"
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    ids = ["", *lister.dataset.item_tokens[path.order[1:].numpy()]]
    program.model.metadata_props.update({key: json.dumps(value) for key, value in (about | {"item_ids": ids}).items()})
    return program.model_proto.SerializeToString()


@torch.no_grad()
def _require_same_queries(path: FastPath, lister: Lister) -> None:
    """The graph takes item ids alone, in rows of its own making. A model of a user's own may need more."""
    if needed := lister.config.inputs.of_events:
        raise UserError(
            f"{lister.config['model']} reads each event's {needed[0]}, and the graph takes ids alone. {CURE}"
        )
    history = torch.arange(3) % (len(path.order) - 1) + 1
    request = lister.for_history(lister.dataset.item_tokens[path.order[history].numpy()])
    if not torch.allclose(path(history[None])[2], queries_of(path.model, lister.histories([request])), atol=1e-3):
        raise UserError(f"{lister.config['model']}'s encoder gives other results in the graph's layout. {CURE}")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own affairs, such as a missing torchvision."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
