"""What databases and folders share: they are asked again and again for rows, of which only the news is passed on."""

from tagcast.adapters.polling.client import PollingClient, in_background
from tagcast.adapters.polling.rows import Row, RowSource, as_label, as_listing, as_series, name_in_source

__all__ = [
    "PollingClient",
    "Row",
    "RowSource",
    "as_label",
    "as_listing",
    "as_series",
    "in_background",
    "name_in_source",
]
