"""The registry of connection kinds.

Each module here registers the kind of its name, by setting `TABLE` to a `ConnectionConfig`. The code that does the
work is the folder of that name in `tagcast.adapters`, which is loaded only when a connection is opened.
"""

import operator
from functools import reduce
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tagcast.config.connection import ConnectionConfig

KINDS: dict[str, type[ConnectionConfig]] = {
    module.name: import_module(f"{__name__}.{module.name}").TABLE for module in iter_modules(__path__)
}
TAG_KEYS = tuple(dict.fromkeys(key for kind in KINDS.values() for keys in kind.tag_keys for key in keys))
OUTPUT_KEYS = tuple(dict.fromkeys(key for kind in KINDS.values() for keys in kind.output_keys or () for key in keys))

if TYPE_CHECKING:
    AnyConnection = ConnectionConfig
else:
    AnyConnection = Annotated[reduce(operator.or_, KINDS.values()), Field(discriminator="kind")]
