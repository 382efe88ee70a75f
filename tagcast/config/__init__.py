"""plant.toml as pydantic models. All of it can be checked with the plant unreachable."""

from tagcast.config.load import load_config
from tagcast.config.plant import Plant
from tagcast.config.sensors import SensorConfig
from tagcast.config.tags import Output, Tag

__all__ = ["Output", "Plant", "SensorConfig", "Tag", "load_config"]
