"""A sensor's table."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from tagcast.config.advice import AdviceConfig, Move
from tagcast.config.base import Duration, OpenRange, Period, Table, default, required
from tagcast.config.expression import Formula
from tagcast.config.known import Known
from tagcast.config.tags import Output
from tagcast.model_catalog import MODEL_NAMES
from tagcast.times import MINUTE, SECOND

MAX_HORIZONS = 16
_FACTORY = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_LEAST_HEAT_VALIDITY = 10 * MINUTE


def _known_model(name: str) -> str:
    if name not in MODEL_NAMES and not _FACTORY.fullmatch(name):
        raise ValueError(f"expected {', '.join(map(repr, MODEL_NAMES))} or 'package.module:factory', got {name!r}")
    return name


class SensorConfig(Table):
    """A `[sensors.NAME]` table."""

    lab: str = required("The tag that carries the lab results.")
    lab_stamp: Literal["sampled", "reported", "companion"] = required(
        "What a result's stamp means: `sampled`, its sample time; `reported`, `lab_delay` after the sample; "
        "`companion`, nothing, as `lab_time` gives the sample time."
    )
    lab_delay: Duration = required("The usual time from sample to result.")
    formerly: str | None = default(None, "Its earlier name, so that its results and history are kept.")
    lab_time: str | None = default(None, "The companion tag with the sample time: a date and time, or ISO 8601 text.")
    lab_heat: str | None = default(None, "The companion tag that names a result's heat.")
    lab_repeats: Literal["auto", "new", "ignored"] = default(
        "auto",
        "An unchanged value with a new stamp is a `new` result, or is `ignored`. "
        "`auto` ignores it within a tenth of `lab_delay` of the message before.",
    )
    sample_window: Duration = default("0s", "A composite sample is collected over this long, up to its sample time.")
    inputs: tuple[str, ...] = required("The tags to forecast from.")
    keep_inputs: PositiveInt | None = default(None, "Use only this many inputs, the strongest by grey relation.")
    every: Period | None = default(None, "The time between forecasts. Ticks are whole multiples of it since 1970.")
    heat: str | None = default(None, "In place of `every`: forecast each heat or batch whose id shows on this tag.")
    grace: Duration | None = default(None, "Wait for inputs this long after a tick. Default: `every` / 2, at most 2 s.")
    model: Annotated[str, AfterValidator(_known_model)] = default(
        "auto", f"The model: {', '.join(MODEL_NAMES)}, or your own as `package.module:factory`."
    )
    horizons: tuple[Duration, ...] = default((), "Also forecast this far ahead. Horizon 0 is always issued.")
    spec: OpenRange | None = default(
        None, "The product's limits. Either may be `-inf` or `inf`. Forecasts then carry `off_spec`, a probability."
    )
    transform: Literal["log"] | None = default(None, "Learn the lab's logarithm, which suits an impurity.")
    known: dict[str, Known] = default({}, "What you know of some inputs, by their names.")
    running: Formula | None = default(None, "A condition such as `speed > 0.5`. While it is false, the line is down.")
    grade: str | None = default(None, "The tag that names the product or mode. Each is learned on its own.")
    publish: tuple[Output, ...] = default((), "Where the forecasts go.")
    advice: AdviceConfig | None = default(None, "Setpoint advice.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.every and self.heat:
            raise ValueError("expected `every` or `heat`, not both")
        if (self.lab_stamp == "companion") != (self.lab_time is not None):
            raise ValueError('expected `lab_time` together with lab_stamp = "companion"')
        if self.lab_heat and not self.heat:
            raise ValueError("expected `heat` beside `lab_heat`")
        if self.heat and (any(self.horizons) or self.sample_window):
            raise ValueError("a sensor by `heat` takes no `horizons` and no `sample_window`")
        if self.lab in self.model_inputs:
            raise ValueError(f"the lab {self.lab!r} cannot also be an input; past results are used anyway")
        strangers = [tag for tag in self.known if tag not in self.model_inputs]
        if strangers:
            raise ValueError(f"`known` names {strangers[0]!r}, which is not one of the `inputs`")
        if self.heat and any(known.dead_time for known in self.known.values()):
            raise ValueError("a sensor by `heat` uses the inputs as they stand, so `known` takes no `dead_time`")
        if self.advice and self.advice.target is None and not self.spec:
            raise ValueError("expected a `target` in `advice`, or a `spec` for the advice to stay inside")
        if len(self.horizons) > MAX_HORIZONS:
            raise ValueError(f"expected at most {MAX_HORIZONS} horizons")
        return self

    @property
    def all_horizons(self) -> tuple[int, ...]:
        return tuple(sorted({0, *self.horizons}))

    @property
    def moves(self) -> tuple[Move, ...]:
        return self.advice.moves if self.advice else ()

    @property
    def model_inputs(self) -> tuple[str, ...]:
        """A tag that advice moves is an input, listed or not."""
        return tuple(dict.fromkeys([*self.inputs, *(move.tag for move in self.moves)]))

    @property
    def lab_tags(self) -> tuple[str, ...]:
        return tuple(tag for tag in (self.lab, self.lab_time, self.lab_heat) if tag)

    @property
    def label_tags(self) -> tuple[str, ...]:
        """The tags whose values are names, not amounts."""
        return tuple(tag for tag in (self.heat, self.grade, self.lab_heat) if tag)

    @property
    def wait(self) -> int:
        return self.grace if self.grace is not None else min(2 * SECOND, (self.every or 4 * SECOND) // 2)

    @property
    def valid_for(self) -> int:
        """How long a forecast stays current: long enough for one tick to go missing."""
        return 2 * self.every + self.wait if self.every else max(self.lab_delay, _LEAST_HEAT_VALIDITY)
