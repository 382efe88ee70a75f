"""Tags that come in, and outputs that go back."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tagcast.config.base import Duration, Period, Range, Table, default, required
from tagcast.config.expression import Formula
from tagcast.config.kinds.mqtt import check_device, check_topic
from tagcast.config.kinds.opcua import check_node

Node = Annotated[str, AfterValidator(check_node)]
Device = Annotated[str, AfterValidator(check_device)]
Topic = Annotated[str, AfterValidator(check_topic)]


class Tag(Table):
    """An entry of `[tags]`. One with neither `from` nor `calc` is a lab that is entered on the page."""

    source: str | None = Field(default=None, alias="from", description="The connection that delivers it.")
    node: Node | None = default(None, "OPC UA: the node, best as `nsu=URI;s=NAME`.")
    topic: Topic | None = default(None, "MQTT: the topic.")
    field: str | None = default(None, "MQTT: its name in a message that holds several tags. Default: the tag's name.")
    path: str | None = default(None, "MQTT: the way to its value in any JSON, such as `data.readings[0].v`.")
    time_path: str | None = default(None, "MQTT: the way to its time stamp, beside `path`.")
    metric: str | None = default(None, "Sparkplug: the metric's name.")
    device: Device | None = default(None, "Sparkplug: who sends it, as `group/node` or `group/node/device`.")
    name: str | None = default(None, "Databases and folders: its name there.")
    calc: Formula | None = default(None, "Arithmetic on other tags, such as `cao / sio2`.")
    formerly: str | None = default(
        None,
        "Its earlier name, so that what was learned under that name is kept. A tag that keeps its address needs none.",
    )
    unit: str = default("", "Shown beside the value.")
    description: str = default("", "Shown on the page.")
    price: float | None = default(
        None, "For advice: the cost of one more unit of this setpoint, per hour or heat. Negative if it earns."
    )
    limits: Range | None = default(None, "An input outside `[low, high]` is not used; a lab result outside is held.")
    max_age: Period | None = default(None, "Stale after this long without a good sample. Default: from its cadence.")
    on_change: bool = default(False, "MQTT: it is sent only when it changes, so silence never makes it stale.")
    frozen_after: Period | Literal[False] | None = default(
        None, "Frozen after this long without a change; `false` for never. Default: from its own past."
    )
    spike: Annotated[float, Field(gt=0)] | Literal[False] | None = default(
        None, "A jump above this is a spike until it has lasted; `false` for never. Default: from its own past."
    )
    step_after: Period | None = default(None, "How long a jump must last to count as a real step.")


class Output(Table):
    """An entry of a `publish` list."""

    to: str = required("The connection.")
    topic: Topic | None = default(None, "MQTT: receives every message as JSON, all horizons included.")
    metric: str | None = default(None, "Sparkplug: the name under which the metrics are published.")
    node: Node | None = default(None, "OPC UA: receives the value.")
    status_node: Node | None = default(None, "OPC UA: receives 0 for good, 1 for uncertain, 2 for bad.")
    lower_node: Node | None = default(None, "OPC UA: receives the lower bound.")
    upper_node: Node | None = default(None, "OPC UA: receives the upper bound.")
    off_spec_node: Node | None = default(None, "OPC UA: receives the probability, 0 to 1, of being outside `spec`.")
    sample_due_node: Node | None = default(None, "OPC UA: receives true, or 1, while a lab sample is due.")
    horizon: Duration = default("0s", "OPC UA: the horizon that these nodes receive.")
    fail_value: float | None = default(None, "OPC UA: written in place of a Bad status code when there is no value.")

    @property
    def number_nodes(self) -> list[str]:
        return [node for node in (self.node, self.lower_node, self.upper_node, self.off_spec_node) if node]

    @property
    def nodes(self) -> list[str]:
        return self.number_nodes + [node for node in (self.status_node, self.sample_due_node) if node]
