"""Why each setpoint is where advice puts it: what binds, as typed reasons."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats, Mask, ReasonRows, reason_rows
from tagcast.control.outlook import Edge
from tagcast.control.solver import Problem
from tagcast.reasons import Reason, Reasons
from tagcast.reasons.advice import Remark

# The remarks in the order in which they are tried.
_REMARKS = (
    Remark.AWAITING_RESULTS,
    Remark.AT_OPTIMUM,
    Remark.GIVES_WAY,
    Remark.AIMS_CONFLICT,
    Remark.TARGET_OUT_OF_REACH,
    Remark.SPEC_OUT_OF_REACH,
    Remark.RESTORES_SPEC,
    Remark.LOWERS_COST,
    Remark.CHEAPEST_AT_LIMIT,
    Remark.QUALITY_AT_LIMIT,
)


def remarks(
    problem: Problem,
    solution: tuple[Floats, Floats],
    names: tuple[Sequence[str], Sequence[str]],
    has_target: Mask,
    edges: NDArray[np.int8],
    quanta: Floats,
    advised: Floats,
) -> ReasonRows:
    """By tick and setpoint. A plain move to a target needs none.

    `solution` is the goal and the move, `names` are the qualities' and the setpoints', and `quanta` are in steps.
    """
    (goal, move), slopes = solution, problem.slopes
    ticks = np.arange(len(goal))[:, None]
    lowest, highest = problem.wanted[..., 0], problem.wanted[..., 1]
    reached, tolerance = np.einsum("tqs,ts->tq", slopes, goal), abs(slopes) @ quanta / 2
    shortfall = reached.clip(lowest, highest) - reached
    unmet = abs(shortfall) > tolerance
    binding = (reached <= lowest + tolerance) | (reached >= highest - tolerance)
    off_spec = ~has_target & ((lowest > 0) | (highest < 0))

    # The quality that a setpoint's remark is about: one that falls short, else one at the limit of its spec.
    acts = (slopes != 0) | (problem.curvatures != 0)
    concern = acts * (4 * unmet + 2 * off_spec + (binding & ~has_target))[..., None]
    about, concerned = concern.argmax(axis=1), concern.any(axis=1)
    slope = np.take_along_axis(slopes, about[:, None], axis=1)[:, 0]
    falls_short = concerned & unmet[ticks, about]

    # Which way the setpoint would go if it could, and what stops it.
    at_floor = np.where(reached <= lowest + tolerance, 1, -1)[ticks, about]
    wish = np.where(problem.prices != 0, -problem.prices, concerned * slope * at_floor * problem.prices.any())
    wish = np.where(falls_short, slope * shortfall[ticks, about], wish)
    room = np.where(wish > 0, problem.bounds[..., 1] - move, move - problem.bounds[..., 0])
    stopped = (wish != 0) & (room < quanta)
    edge = np.where(wish > 0, edges[..., 1], edges[..., 0])

    # Another quality that holds the setpoint back, the one of highest priority.
    others = acts & binding[..., None] & (np.arange(slopes.shape[1])[:, None] != about[:, None])
    other = np.where(others, problem.priorities[:, None], np.inf).argmin(axis=1)
    opposed = falls_short & ~stopped & others.any(axis=1)
    outranked = problem.priorities[other] < problem.priorities[about]

    moving, saves = abs(move) >= quanta / 2, (goal @ problem.prices < 0)[:, None]
    conditions = [
        stopped & (edge == Edge.UNTESTED),
        (stopped & (edge == Edge.PEAK)) | (concerned & (slope == 0) & ~moving),
        opposed & outranked,
        opposed & (problem.priorities[other] == problem.priorities[about]),
        falls_short & stopped & has_target[about],
        falls_short & stopped,
        moving & concerned & off_spec[ticks, about],
        moving & saves & ((problem.prices * move < 0) | concerned),
        stopped & (problem.prices != 0),
        concerned & ~falls_short,
    ]
    chosen = np.select(conditions, range(len(_REMARKS)), -1)
    qualities, tags = names
    found = reason_rows(chosen.size).reshape(chosen.shape)
    where = np.nonzero((chosen >= 0) & np.isfinite(advised))
    particulars = (each[where].tolist() for each in (chosen, about, other, advised))
    for tick, at, remark, quality, second, value in zip(*(each.tolist() for each in where), *particulars, strict=True):
        found[tick, at] = _reasons(_REMARKS[remark], tags[at], qualities[quality], qualities[second], value)
    return found


@lru_cache(maxsize=4096)
def _reasons(remark: Remark, tag: str, quality: str, other: str, value: float) -> Reasons:
    match remark:
        case Remark.TARGET_OUT_OF_REACH | Remark.SPEC_OUT_OF_REACH:
            return (Reason(remark, (quality,)),)
        case Remark.AWAITING_RESULTS | Remark.LOWERS_COST:
            return (Reason(remark, (tag,)),)
        case Remark.GIVES_WAY | Remark.AIMS_CONFLICT:
            return (Reason(remark, (tag, quality, other)),)
        case Remark.CHEAPEST_AT_LIMIT:
            return (Reason(remark, (tag,), (value,)),)
        case _:
            return (Reason(remark, (tag, quality), (value,)),)
