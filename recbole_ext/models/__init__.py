"""Our models, each an ordinary RecBole model in a module named after it, and the adapters that drive any model."""

from recbole_ext.data.catalogue import read_catalogue
from recbole_ext.metrics.bridge import register_with_recbole

register_with_recbole(read_catalogue)
