"""The artificial fish swarm: a general optimiser that needs no gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tagcast.models.arrays import Indices, ModelError, as_series, check_counts, check_positive
from tagcast.models.base import Floats

Cost = Callable[[Floats], Floats]  # takes a row per position and gives a cost for each
_JUMP_ONE_IN = 5  # of a stalled swarm, enough to find new ground while the rest hold the old


@dataclass(frozen=True, slots=True)
class Bulletin:
    """A search's result: the best place that any fish has seen."""

    position: Floats
    cost: float
    history: Floats  # the best cost after each iteration
    evaluations: int
    jumps: int  # how often the swarm stalled


@dataclass(frozen=True, slots=True, kw_only=True)
class FishSwarm:
    """Each fish follows its best neighbour, swarms to its neighbours' centre, or forages. All move at once.

    Distances are root mean squares over the coordinates, with the bounds at -1 and 1, so the paper's settings
    mean the same in any units and dimension.

    >>> best = FishSwarm().minimize(lambda x: ((x - [1, 2]) ** 2).sum(axis=1), [-5, -5], [5, 5])
    >>> best.position.round(2)
    array([1., 2.])
    """

    fish: int = 50
    visual: float = 0.8
    step: float = 0.56
    crowding: float = 3.28  # a fish that sees more than 1 / crowding of the swarm is crowded, and forages
    tries: int = 5  # places that a foraging fish looks at
    iterations: int = 200
    patience: int = 10  # iterations without a new best before the worst fifth jump
    shrink: float = 1e-3  # visual and step fall steadily to this share of themselves, so the search can converge
    seed: int | None = 0

    def __post_init__(self) -> None:
        check_counts(1, fish=self.fish, tries=self.tries, patience=self.patience)
        check_counts(0, iterations=self.iterations)
        check_positive(visual=self.visual, step=self.step, crowding=self.crowding, shrink=self.shrink)

    def minimize(self, cost: Cost, lower: ArrayLike, upper: ArrayLike) -> Bulletin:
        """Searches between the bounds. A cost of NaN counts as the worst."""
        pond = _Pond(cost, lower, upper)
        random = np.random.default_rng(self.seed)
        places = random.uniform(-1, 1, (self.fish, len(pond.best)))
        costs = pond.taste(places)
        history, stalled, jumps = [], 0, 0
        for reach in np.geomspace(1, self.shrink, self.iterations):
            record = pond.best_cost
            places = self._swim(pond, places, costs, reach, random)
            if stalled >= self.patience:
                worst = np.argsort(costs)[self.fish - max(1, self.fish // _JUMP_ONE_IN) :]
                places[worst] = _jump(pond.best, len(worst), random)
                stalled, jumps = 0, jumps + 1
            costs = pond.taste(places)
            stalled = 0 if pond.best_cost < record else stalled + 1
            history.append(pond.best_cost)
        return Bulletin(pond.position(pond.best), pond.best_cost, np.array(history), pond.evaluations, jumps)

    def _swim(self, pond: "_Pond", places: Floats, costs: Floats, reach: float, random: np.random.Generator) -> Floats:
        count, size = places.shape
        visual, fish = self.visual * reach, np.arange(count)
        squares = (places**2).sum(axis=1)
        sees = squares[:, None] + squares - 2 * places @ places.T <= size * visual**2
        sees[fish, fish] = False
        neighbours = sees.sum(axis=1)
        social = (neighbours > 0) & (neighbours * self.crowding <= count)

        # Follow the best neighbour, or swarm to the centre, whichever has more food.
        seen = np.where(sees & social[:, None], costs, np.inf)
        goals, goal_costs = places[seen.argmin(axis=1)], seen.min(axis=1)

        def consider(who: Indices, options: Floats) -> None:
            option_costs = pond.taste(options)
            better = option_costs < goal_costs[who]
            goals[who[better]], goal_costs[who[better]] = options[better], option_costs[better]

        consider(fish[social], sees[social] @ places / neighbours[social, None])

        # The others forage, each until it sees a better place.
        for _ in range(self.tries):
            hungry = fish[goal_costs >= costs]
            looks = random.uniform(-visual, visual, (len(hungry), size)) * random.random((len(hungry), 1))
            consider(hungry, np.clip(places[hungry] + looks, -1, 1))

        # Those that saw nothing better wander, but for the leader, who holds the place for others to find.
        lost = goal_costs >= costs
        goals[lost] = places[lost] + random.uniform(-visual, visual, (int(lost.sum()), size))
        leader = costs.argmin()
        if lost[leader]:
            goals[leader] = places[leader]
        heading = goals - places
        distance = np.maximum(np.sqrt((heading**2).mean(axis=1)), 1e-300)
        share = np.minimum(self.step * reach * random.random(count) / distance, 1.0)
        moved: Floats = np.clip(places + share[:, None] * heading, -1, 1)
        return moved


def _jump(best: Floats, count: int, random: np.random.Generator) -> Floats:
    """Places anywhere in the pond along some coordinates, and at the bulletin's along the rest."""
    shape = count, len(best)
    leaps = random.random(shape) < random.random((count, 1))
    return np.where(leaps, random.uniform(-1, 1, shape), best)


class _Pond:
    """The cost over the box from -1 to 1, which notes the best place ever tasted."""

    def __init__(self, cost: Cost, lower: ArrayLike, upper: ArrayLike) -> None:
        self._cost = cost
        self._lower, self._upper = (
            np.array(as_series(lower, "lower bounds")),
            np.array(as_series(upper, "upper bounds")),
        )
        if self._lower.shape != self._upper.shape or (self._lower > self._upper).any():
            raise ModelError("each coordinate needs a lower bound, and an upper bound that is not below it")
        self.best: Floats = np.zeros(len(self._lower))
        self.best_cost, self.evaluations = np.inf, 0

    def position(self, places: Floats) -> Floats:
        positions: Floats = np.minimum(self._lower + (places + 1) * ((self._upper - self._lower) / 2), self._upper)
        return positions

    def taste(self, places: Floats) -> Floats:
        if not len(places):
            return np.empty(0)
        costs = np.asarray(self._cost(self.position(places)), dtype=np.float64)
        if costs.shape != (len(places),):
            raise ModelError(f"the cost must give a number for each of {len(places)} rows, not shape {costs.shape}")
        costs = np.where(np.isnan(costs), np.inf, costs)
        self.evaluations += len(places)
        if costs.min() < self.best_cost:
            self.best, self.best_cost = places[costs.argmin()].copy(), float(costs.min())
        return costs
