"""What databases and folders share: they are asked again and again for rows, of which only the news is passed on."""

from tagcast.adapters.polling.client import PollingClient, in_background
from tagcast.adapters.polling.history import as_series
from tagcast.adapters.polling.rows import Row, RowSource, as_listing, in_config_words, name_in_source, wanted_names

__all__ = [
    "PollingClient",
    "Row",
    "RowSource",
    "as_listing",
    "as_series",
    "in_background",
    "in_config_words",
    "name_in_source",
    "wanted_names",
]
