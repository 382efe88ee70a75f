"""The steady-state solve: where the setpoints should end up, and this tick's move towards there.

It is a quadratic programme with a hierarchy of constraints (Arnström, Bemporad and Axehill's DAQP). The setpoints'
bounds always hold. The aims are met as nearly as they can be, one priority after the other. What freedom is left goes
to the lowest price, and then to the least movement.
"""

from dataclasses import dataclass

import daqp
import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import Floats

# How far the steepest price alone would take its setpoint, in steps. Movement then only breaks ties between prices.
_PRICE_PULL = 1000.0


@dataclass(frozen=True, slots=True)
class Problem:
    """One problem for each tick. Setpoints are in steps from their current values, qualities from their expected ones.

    The last axis of `wanted` and `bounds` is the lowest and the highest change.
    """

    slopes: Floats  # by tick, quality and setpoint
    curvatures: Floats
    wanted: Floats  # by tick and quality
    bounds: Floats  # by tick and setpoint
    priorities: NDArray[np.int64]  # by quality. The lower number comes first
    prices: Floats  # by setpoint, of one step
    costs: Floats  # by setpoint, of moving one step


def solve(problem: Problem) -> tuple[Floats, Floats]:
    """By tick and setpoint, the goal and the move of at most one step. Both are NaN for a tick whose solve fails.

    >>> one = Problem(slopes=np.array([[[0.5]]]), curvatures=np.zeros((1, 1, 1)), wanted=np.array([[[-2, np.inf]]]),
    ...     bounds=np.array([[[-9.0, 9.0]]]), priorities=np.array([1]), prices=np.array([95.0]), costs=np.ones(1))
    >>> [float(each.round(2)[0, 0]) for each in solve(one)]
    [-4.0, -1.0]
    """
    pull = _PRICE_PULL * problem.prices / (abs(problem.prices).max() or 1)
    weights = problem.costs / problem.costs.max() + _damping(problem, pull)
    goal = _nearest(problem, -pull / weights, weights, problem.bounds)

    # Each setpoint only goes towards its goal, so that a dear one does not stand in for one that its step holds back.
    towards = np.stack([goal.clip(-1, 0), goal.clip(0, 1)], axis=-1)
    towards = towards.clip(problem.bounds[..., :1], problem.bounds[..., 1:])
    move = goal.clip(-1, 1)
    slowed = (abs(goal) > 1).any(axis=1) & (np.count_nonzero(goal, axis=1) > 1)
    if slowed.any():
        move[slowed] = _nearest(problem, goal, weights, towards, slowed)[slowed]
    return goal, move


def _damping(problem: Problem, pull: Floats) -> Floats:
    """The curvature of the Lagrangian. Without it, a priced setpoint would hop about its optimum from tick to tick."""
    priced = problem.slopes * (pull != 0)
    squares = (priced**2).sum(axis=2)
    shadow_prices = np.divide(abs(priced) @ abs(pull), squares, out=np.zeros_like(squares), where=squares > 0)
    return np.asarray(np.einsum("tq,tqs->ts", shadow_prices, abs(problem.curvatures)))


def _nearest(
    problem: Problem, wish: Floats, weights: Floats, bounds: Floats, ticks: NDArray[np.bool_] | bool = True
) -> Floats:
    """For these ticks, the changes nearest to `wish` among those within `bounds` that best meet the aims."""
    order = np.argsort(problem.priorities, kind="stable")
    slopes, wanted = problem.slopes[:, order], problem.wanted[:, order]
    count = slopes.shape[2]
    level_sizes = np.unique(problem.priorities, return_counts=True)[1]
    level_ends = np.cumsum([count, *level_sizes], dtype=np.intc)

    # An aim asks for no more than can be had, or one far out of reach would outweigh others of its priority.
    effects = slopes[..., None] * bounds[:, None]
    least, most = effects.min(axis=3).sum(axis=2), effects.max(axis=3).sum(axis=2)
    movable = most > least
    lower = np.where(movable, np.minimum(wanted[..., 0], most), -np.inf)
    upper = np.where(movable, np.maximum(wanted[..., 1], least), np.inf)

    changes = wish.clip(bounds[..., 0], bounds[..., 1])
    reached = np.einsum("tqs,ts->tq", slopes, changes)
    unmet = ((reached < lower) | (reached > upper)).any(axis=1)
    if slopes.shape[1:] == (1, 1):  # the usual case is a division, and a twentieth of a replay if left to the solver
        np.divide(reached.clip(lower, upper), slopes[:, 0], out=changes, where=unmet[:, None])
        unmet[:] = False

    # The solver's tolerances suit rows of unit length and a unit Hessian.
    scales = np.sqrt(weights)
    rows = slopes / scales[:, None]
    lengths = np.where(movable, np.linalg.norm(rows, axis=2), 1)
    rows = rows / lengths[..., None]
    lower = np.hstack([bounds[..., 0] * scales, lower / lengths])
    upper = np.hstack([bounds[..., 1] * scales, upper / lengths])
    identity, linear = np.eye(count), -wish * scales
    sound = np.isfinite(rows).all(axis=(1, 2)) & np.isfinite(linear).all(axis=1) & ~np.isnan(wanted).any(axis=(1, 2))
    changes[~sound] = np.nan
    # The solver reads each array's memory as it lies, whatever its strides.
    linear, rows, upper, lower = map(np.ascontiguousarray, (linear, rows, upper, lower))
    for tick in np.flatnonzero(ticks & sound & unmet).tolist():
        found, _, outcome, _ = daqp.solve(
            identity, linear[tick], rows[tick], upper[tick], lower[tick], break_points=level_ends
        )
        changes[tick] = found / scales[tick] if outcome > 0 else np.nan
    return changes.clip(bounds[..., 0], bounds[..., 1])
