"""Building a model, behind its adapter."""

import torch
from recbole.utils import init_seed

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TRAIN
from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter
from recbole_ext.user_code import with_own_frames

# The ways in which RecBole's models and users' own refuse data or settings.
_REFUSALS = (ValueError, KeyError, TypeError, AttributeError, AssertionError, ImportError, OSError, NotImplementedError)


def build_model(dataset: EventDataset) -> Adapter:
    """The untrained model of the dataset's config. It seeds the global generators, so call it within `borrowed`."""
    config = dataset.config
    init_seed(config["seed"], config["reproducibility"])
    torch.set_anomaly_enabled(False)  # importing any of RecBole's sequential models turns it on, which slows every step
    try:
        model = config.model_class(config, dataset.view(TRAIN)).to(config["device"])
    except UserError:
        raise
    except (*_REFUSALS, SystemExit) as error:
        raise UserError(
            f"{config['model']} cannot be built on this data, so check its settings. It said: {with_own_frames(error)}"
        ) from error
    return config.adapter_class(model, dataset)
