"""The typed settings of each part of our models. properties/model/*.yaml gives their defaults and meanings."""

import os
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from recbole_ext.settings.roles import Role

Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float, Field(ge=0, lt=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Auto = Literal["auto"]
Steps = Annotated[int, Field(ge=1, le=64)]
Span = Annotated[int, Field(ge=1, le=200)]
Count = Annotated[int, Field(ge=1, le=1000)]
Width = Annotated[int, Field(ge=1, le=16_384)]


class EncoderSettings(BaseModel):
    n_layers: Count
    n_heads: Count
    hidden_size: Annotated[PositiveInt, Role.FROM_DATA]
    inner_size: Width
    hidden_dropout_prob: Annotated[Probability, Role.FROM_DATA]
    attn_dropout_prob: Probability
    embedding_dropout_prob: Probability | None
    hidden_act: Literal["gelu", "relu", "swish", "tanh", "sigmoid"]
    layer_norm_eps: PositiveFloat
    initializer_range: PositiveFloat
    recency_bias: Annotated[bool, Role.FROM_DATA]
    history_dropout_prob: Probability

    @property
    def input_dropout_prob(self) -> float:
        return self.hidden_dropout_prob if self.embedding_dropout_prob is None else self.embedding_dropout_prob


class HeadSettings(BaseModel):
    head: Literal["cosine", "dot"]
    head_temperature: PositiveFloat
    tied_head: bool
    loss_type: Literal["CE", "BPR"]
    softmax_negatives: NonNegativeInt


def _mode_or_file(value: str | None) -> str:
    """A file is named in full, so that `evaluate` and `resume` find it from any folder."""
    if value is None or value.lower() in ("auto", "none"):
        return (value or "none").lower()
    return os.path.abspath(os.path.expanduser(value))


class ContentSettings(BaseModel):
    item_vectors: Annotated[str | None, AfterValidator(_mode_or_file)]
    content_size: Annotated[int, Field(ge=1, le=2000)]
    id_dropout_prob: Probability


class PackedTrainingSettings(BaseModel):
    """The defaults here are how RecBole's models train."""

    schedule: Literal["decay", "constant"] = "constant"
    hold_epochs: Auto | PositiveInt = "auto"
    spectral_start: NonNegativeFloat = 0.0
    weight_average: Probability = 0.0
    window_overlap: Share = 0.0
    sparse_table: Auto | bool = False
    precision: Literal["auto", "float32", "bfloat16"] = "float32"


class ClozeSettings(BaseModel):
    mask_ratio: Probability


class PrefixSettings(BaseModel):
    prefix_passes: Annotated[float, Field(gt=0, le=10_000)]


class SlowSettings(BaseModel):
    reasoning_steps: Steps
    base_temperature: PositiveFloat
    temperature_decay: PositiveFloat
    step_weight: NonNegativeFloat
    continuity_weight: NonNegativeFloat
    step_loss_stride: PositiveInt


class SelectorSettings(BaseModel):
    selector_size: Count
    detach_selector: bool
    train_budget: OpenShare
    cost_weight: NonNegativeFloat | None
    step_cost: NonNegativeFloat
    gate_weight: NonNegativeFloat
    guidance_weight: NonNegativeFloat
    budget_weight: NonNegativeFloat


class RoutingSettings(BaseModel):
    routing: Annotated[Literal["learned", "fast", "slow", "random", "oracle"], Role.SERVING] = Field(
        description="learned, fast, slow, random, or (in evaluation only) oracle"
    )
    budget: Annotated[Auto | Share, Role.SERVING] = Field(description="the slow system's share, 0 to 1, or auto")
    route_threshold: Annotated[OpenShare | None, Role.SERVING] = Field(None, description="a fixed τ, for a budget")


class RescorerSettings(BaseModel):
    rescore_candidates: Annotated[int, Field(ge=2, le=2000)]
    rescorer_size: Count
    rescorer_epochs: Count
    rescorer_learning_rate: PositiveFloat
    rescorer_weight_decay: NonNegativeFloat
    transition_span: Span
    evidence_events: PositiveInt
    neighbour_lift: NonNegativeFloat
    hidden_item_share: Annotated[float, Field(ge=0, le=0.5)]
    transition_neighbours: Annotated[int, Field(ge=1, le=2000), Role.FROM_DATA]
    fit_slow_on: Literal["training", "validation"]
    holdout_share: OpenShare | Literal["auto"]
    evidence: list[Literal["transitions", "similarity", "categories", "repeats", "words", "times"]]


class SplitSettings(BaseModel):
    proxy_items: PositiveInt
    trend_threshold: Annotated[float, Field(ge=-1, le=1)]


class DDSRecSettings(BaseModel):
    trend_encoder: Literal["transformer", "convolution"]
    trend_layers: Count
    sequence_disentanglement: bool
    representation_disentanglement: bool
    category_weight: NonNegativeFloat
    adversarial_weight: NonNegativeFloat
    category_loss_stride: PositiveInt
    adversary: Literal["prior", "reversal"]
    fusion_residual: bool
    category_shrink: Annotated[Share, Role.SERVING] = Field(description="DDSRec's shrinking of categories, 0 to 1")


class ReaRecSettings(BaseModel):
    reasoning_steps: Steps
    step_loss_stride: PositiveInt


class ContrastSettings(BaseModel):
    contrastive_weight: NonNegativeFloat
    contrastive_temperature: PositiveFloat
    step_loss_stride: PositiveInt


class LaresSettings(BaseModel):
    core_layers: Count
    reasoning_steps: Steps
    noise_deviation: NonNegativeFloat
    step_weight: NonNegativeFloat
    policy_epochs: Annotated[int, Field(ge=0, le=1000)]
    policy_learning_rate: PositiveFloat
    policy_dropout_prob: Probability
    policy_rollouts: Annotated[int, Field(ge=2, le=64)]
    divergence_weight: NonNegativeFloat


class MancarSettings(BaseModel):
    trigger_items: Annotated[int, Field(ge=0, le=64)]
    context_neighbours: Steps
    teacher_neighbours: Steps
    temperature_power: NonNegativeFloat
    divergence_weight: NonNegativeFloat
    halting_divergence: NonNegativeFloat


class BsaSettings(BaseModel):
    filter_weight: Share
    low_frequencies: Count


class DcrsSettings(BaseModel):
    part_size: Width
    dropout_prob: Probability
    category_weight: NonNegativeFloat
    norm_weight: NonNegativeFloat


class DgrecSettings(BaseModel):
    n_layers: Count
    n_neighbours: Width
    category_beta: Probability


class EnsembleSettings(BaseModel):
    divergence_weight: NonNegativeFloat


class ProgressiveSettings(BaseModel):
    temperature_decay: PositiveFloat
    contrastive_from_epoch: PositiveInt
    contrastive_weight: NonNegativeFloat
    noise_deviation: NonNegativeFloat


class TifuSettings(BaseModel):
    basket_groups: Count
    basket_decay: Share
    group_decay: Share
    n_neighbours: Width
    own_weight: Share


class PctmSettings(BaseModel):
    transition_span: Span
    distance_power: NonNegativeFloat
    prior_strength: PositiveFloat
    history_decay: Share
    popularity_weight: FiniteFloat


class RecentPopSettings(BaseModel):
    recent_days: PositiveFloat


class TeddySettings(BaseModel):
    trend_weight: Share


def read[Group: BaseModel](group: type[Group], config: Any) -> Group:
    """The values of a group's fields."""
    return group.model_validate({key: config[key] for key in group.model_fields if key in config})


GROUPS: tuple[type[BaseModel], ...] = tuple(
    group for group in BaseModel.__subclasses__() if group.__module__ == __name__
)
