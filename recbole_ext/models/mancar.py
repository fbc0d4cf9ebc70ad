"""ManCAR (Yang et al., 2026), a baseline of the DS-Frame paper: reasoning steps that an item graph keeps in bounds."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from recbole_ext.data.events import Events
from recbole_ext.models.rearec import Feedback, ReaRec
from recbole_ext.nn.basics import HIDDEN, attention_bias
from recbole_ext.nn.encoder import AbsolutePositions, Encoding, TransformerEncoder
from recbole_ext.nn.head import unit
from recbole_ext.nn.packing import Feed, Packed
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.products import linear
from recbole_ext.nn.softmax import Softmax
from recbole_ext.nn.swing import swing_neighbours
from recbole_ext.settings.networks import MancarSettings, PrefixSettings


class HistoryPositions(AbsolutePositions):
    """Counted from the latest item. The `appended` slots after it have none."""

    appended: int

    def forward(self, embedded: Tensor, batch: Packed, bias: Tensor) -> tuple[Tensor, Tensor]:
        ages = batch.remaining.flatten() - self.appended
        return embedded + self.embedding(ages.clamp(min=0)) * (ages >= 0)[:, None], bias


class ManCAR(ReaRec):
    """The latest items' neighbours lie in slots after the history, and attention among them all goes both ways."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.options = options = self.settings(MancarSettings)
        settings, appended = self.encoder_settings, options.trigger_items * options.context_neighbours
        self.feed = Feed(shares_prefixes=False, appended=appended, passes=self.settings(PrefixSettings).prefix_passes)
        self.encoder = TransformerEncoder(settings, self.max_seq_length, causal=False)
        self.encoder.order = HistoryPositions(settings, self.max_seq_length, from_latest=True)
        self.encoder.order.appended = appended
        nn.init.normal_(self.encoder.order.embedding.weight, std=settings.initializer_range)
        self.state_scale = nn.Parameter(torch.ones(()))
        width = max(options.context_neighbours, options.teacher_neighbours)
        self.neighbours = nn.Buffer(torch.zeros(self.n_items, width, dtype=torch.int64))
        if not hasattr(dataset, "events"):  # RecBole's Trainer does not tell
            self.note_training(self.events_of(dataset))

    def note_training(self, events: Events) -> None:
        """The graph is made from each user's latest training events, as many as the window."""
        super().note_training(events)
        latest = events.histories(events.training_spans()[2]).latest(self.max_seq_length).places.numpy()
        graph = swing_neighbours(events.users[latest], events.items[latest], *self.neighbours.shape)
        self.neighbours.copy_(torch.from_numpy(graph))

    def encode(self, batch: Packed) -> Encoding:
        options, appended, items = self.options, self.feed.appended, batch.items.flatten()
        latest = batch.slots - appended
        ages = torch.arange(options.trigger_items, device=items.device)
        triggers = items[(latest[:, None] - ages).clamp(min=0)] * (ages <= batch.positions.flatten()[latest, None])
        slots = latest[:, None] + torch.arange(1, appended + 1, device=items.device)
        items = items.index_copy(0, slots.flatten(), self.neighbours[triggers, : options.context_neighbours].flatten())
        batch = replace(batch, slots=latest, columns=(batch.columns - appended).clamp(min=0))
        absent = attention_bias((items > 0).view(len(batch.items), 1, -1).float())
        return self.encoder(self.item_embedding(items), batch, self.every_slot, absent)

    def feedback(self) -> Feedback:
        """A state is scaled to the length of an item's vector, and then enters the encoder as an item does."""
        length = self.state_scale * self.item_embedding.weight.detach()[1:].norm(dim=1).mean()
        return lambda states, embedding: self.encoder.entering(unit(states) * length + embedding)

    def scores(self, encoding: Encoding) -> Tensor:
        """A request takes the first step whose distribution is near that of the step before, or else the last."""
        first, *later = self.head.queries(self.reason(encoding))
        scores = self.head.scores(first)
        going, before = torch.arange(len(scores), device=scores.device), scores[:, 1:].log_softmax(1)
        for queries in later:
            scores[going] = own = self.head.scores(queries[going])
            now = own[:, 1:].log_softmax(1)
            moving = (before.exp() * (before - now)).sum(1) >= self.options.halting_divergence
            going, before = going[moving], now[moving]
        return scores

    def packed_loss(self, batch: Packed) -> Tensor:
        assert batch.targets is not None
        encoding, softmax = self.encode(batch), Softmax(self.head, self.candidates(batch.targets))
        steps = self.head.queries(self.reason(encoding))
        power, rows = self.options.temperature_power, slice(None, None, self.reasoning.step_loss_stride)
        total = torch.stack([softmax.cross_entropy(each / t**power)[0] for t, each in enumerate(steps, 1)]).mean()
        loss, latest = batch_mean(total, steps.shape[1]), batch.items.flatten()[encoding.batch.slots]
        if weight := self.options.divergence_weight:
            loss = loss + weight * self._teacher_loss(steps[:, rows], batch.targets[rows], latest[rows])
        return loss

    def _teacher_loss(self, steps: Tensor, targets: Tensor, latest: Tensor) -> Tensor:
        """Σ_t KL(q_t ‖ p_t). q_t covers the target and the latest item's neighbours, and narrows with each step."""
        near = self.neighbours[latest, : self.options.teacher_neighbours]
        taught = torch.cat([targets[:, None], near * (near != targets[:, None])], 1)
        absent = (taught == 0) * HIDDEN
        widths = torch.arange(len(steps), 0, -1, device=steps.device)[:, None, None]
        log_q = (absent - ((taught > 0).cumsum(1) - 1) / widths).log_softmax(-1)
        candidates = self.candidates(taught.flatten())
        softmax = Softmax(self.head, candidates)
        own = torch.einsum("tpd,pkd->tpk", steps, softmax.positives.view(*taught.shape, -1)).float() + absent
        repeated = steps.new_zeros(len(taught), len(softmax.negatives)).scatter_add_(
            1, candidates.hit_columns.view_as(taught), candidates.hit_bias.view_as(taught) * (taught > 0)
        )
        others = linear(steps, softmax.negatives).float() + repeated - candidates.log_q
        log_p = own - torch.cat([own, others], -1).logsumexp(-1, keepdim=True)
        return batch_mean((log_q.exp() * (log_q - log_p)).sum((0, 2)))
