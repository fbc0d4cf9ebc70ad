"""What RecBole's models need from a runner. A subclass finds the entry of its base class."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    refusal: str | None = None  # why it cannot run here
    keys: tuple[str, ...] = ()  # settings that it reads, but that its file gives no default
    ml_100k_features: str | None = None  # the file in which RecBole gives it features on ml-100k
    padding_free: bool = False  # its scores do not depend on padding, and its loss is a mean over rows
    trains_on_users: bool = False
    history_negatives: bool = False  # its loss reads a negative beside each item of the history
    ratings: bool = False
    softmax_only: bool = False  # with another loss it ends the process, with status 0
    any_history: bool = False  # a general model that serves without knowing the user
    item_pair_bytes: int = 0  # of a matrix that it holds whole
    user_item_bytes: int = 0


_KNOWLEDGE = Needs("it needs a knowledge graph, and this runner loads interactions and their features only")
_CLICKS = Needs("it predicts clicks from labelled rows, and this runner ranks next items")
_OWN_TRAINER = Needs("it needs RecBole's own multi-stage trainer, which this runner does not drive")
_DIN_FEATURES = "sequential_DIN_on_ml-100k.yaml"

# By the name of the class's module, or else of its package.
NEEDS = {
    "context_aware_recommender": _CLICKS,
    "exlib_recommender": _CLICKS,
    **dict.fromkeys(("knowledge_aware_recommender", "gru4reckg", "ksr"), _KNOWLEDGE),
    **dict.fromkeys(("s3rec", "ract", "recvae", "ncl"), _OWN_TRAINER),
    **dict.fromkeys(("sasrec", "sasrecf", "gru4rec", "gru4recf", "narm"), Needs(padding_free=True)),
    **dict.fromkeys(("fdsa", "core", "srgnn", "gcsan"), Needs(padding_free=True)),
    **dict.fromkeys(("multidae", "multivae", "macridvae", "cdae", "enmf"), Needs(trains_on_users=True)),
    **dict.fromkeys(("diffrec", "ldiffrec"), Needs(trains_on_users=True, keys=("norm",))),
    "fearec": Needs(keys=("tau", "use_filter", "contrast", "sim")),
    **dict.fromkeys(("lightgcn", "simplex"), Needs(keys=("require_pow",))),
    **dict.fromkeys(("sasreccpr", "gru4reccpr"), Needs(softmax_only=True)),
    "hrm": Needs(keys=("reg_weight",)),
    "din": Needs(ml_100k_features=_DIN_FEATURES),
    "dien": Needs(ml_100k_features=_DIN_FEATURES, history_negatives=True),
    "pop": Needs(any_history=True),
    "ease": Needs(item_pair_bytes=24),
    "admmslim": Needs(item_pair_bytes=48),
    "nceplrec": Needs(user_item_bytes=4),
    "dmf": Needs(user_item_bytes=4, ratings=True),
    "nncf": Needs(user_item_bytes=8),
}

# The keys that count a model's layers or rounds, with their limits. What they size is built one part at a time, so it
# would fill the memory or run for days before anything failed.
_LAYERS = "n_layers num_layers block_num step n_iterations n_factors kfac nh n_cate n_facet_all n_facet_hidden"
LOOPS = dict.fromkeys(_LAYERS.split(), 1000) | dict.fromkeys(("k", "steps", "sampling_steps", "neigh_num"), 100_000)


def needs_of(module: str) -> Needs:
    *_, package, name = module.split(".")
    return NEEDS.get(name) or NEEDS.get(package) or Needs()
