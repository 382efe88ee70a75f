"""When fits are started and adopted, and what a restart brings back."""

import io
import pickle
from concurrent.futures import Future

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from tagcast.errors import UserError
from tagcast.models.base import InlineFitter
from tagcast.models.online import HISTORY, Learner
from tests.support.online import LAGS, learner_for, plant, run

PLANT = plant(60)


class SlowFitter:
    """Finishes nothing until told to."""

    waits = False

    def __init__(self):
        self.late, self.jobs = 0, []

    def submit(self, job, /, *args):
        self.jobs.append((Future(), job, args))
        return self.jobs[-1][0]

    def finish(self):
        for future, job, args in self.jobs:
            if not future.done():
                future.set_result(job(*args))


def test_a_worker_that_keeps_up_gives_the_forecasts_of_a_replay():
    fitter = SlowFitter()
    played = run("auto", PLANT, until=1, fitter=fitter)
    for row in range(2, 61):
        played.play(row)
        fitter.finish()
    np.testing.assert_array_equal(played.values, run("auto", PLANT).values)
    assert fitter.late == 0


def test_a_late_fit_is_counted_while_the_old_model_serves():
    fitter = SlowFitter()
    played = run("linear", PLANT, until=10, fitter=fitter)
    assert (len(fitter.jobs), fitter.late) == (1, 3)
    assert played.values[-1] == PLANT.labs[8]
    fitter.finish()
    played.play(40)
    assert len(fitter.jobs) == 2
    assert played.values[-1] == played.issued[-1].members[0, 1] != PLANT.labs[38]


def test_an_input_that_comes_and_goes_causes_fits_at_a_steady_pace_and_is_left_out_once_it_stays_away():
    class Counting(InlineFitter):
        def submit(self, job, /, *args):
            fitted.append(len(args[1]))
            return super().submit(job, *args)

    fitted, flapping = [], plant(570)
    for start in range(130, 300, 20):
        flapping.profiles[start : start + 10, 0] = np.nan
    flapping.profiles[310:, 0] = np.nan
    played = run("linear", flapping, until=310, fitter=Counting())
    assert 0 in played.learner.models["linear"].inputs
    played.play()
    assert 0 not in played.learner.models["linear"].inputs
    changes = np.flatnonzero(played.learner.training_set.since_change == 0) + 1
    assert changes.tolist() == [136, 141, 557]
    assert [count for count in fitted if 192 <= count < 570] == [192, 256, 320, 384, 448, 512, 557]
    restarted = learner_for("linear", flapping)
    restarted.rebuild(played.examples, played.learner.count)
    assert played.ask(PLANT.profiles, restarted).value == pytest.approx(played.ask(PLANT.profiles).value)


def test_a_restart_needs_no_worker():
    played, restarted = run("auto", PLANT), learner_for("auto", PLANT, fitter=SlowFitter())
    restarted.rebuild(played.examples, played.learner.count)
    assert played.ask(PLANT.profiles, restarted).value == pytest.approx(played.ask(PLANT.profiles).value)


def bytes_held(learner):
    class Sizer(pickle.Pickler):
        def persistent_id(self, thing):
            return "fit" if isinstance(thing, Future) else None

    Sizer(stream := io.BytesIO()).dump(learner)
    return stream.tell()


def test_a_long_run_restarts_from_its_last_results_and_stops_growing():
    long = plant(HISTORY + 1000)
    long.labs[2200:] += 0.6 * long.profiles[2200:, 2, 0]
    long.profiles[2000:2100, 1] = np.nan
    played = run("auto", long, until=1)
    sizes = []
    for count in (HISTORY + 100, 1990, 2048, 2049, 2220, HISTORY + 996):
        played.play(count + 1)
        restarted = learner_for("auto", long)
        restarted.rebuild(played.examples[-HISTORY:], count)
        before, after = played.ask(long.profiles[:50]), played.ask(long.profiles[:50], restarted)
        assert np.abs(after.value - before.value).max() < 0.01 * (before.upper - before.lower).min()
        assert after.upper - after.lower == pytest.approx(before.upper - before.lower, rel=0.05)
        sizes.append(bytes_held(played.learner))
    assert sizes[-1] < 1.05 * sizes[0]


class Broken(Ridge):
    def fit(self, X, y):
        raise ZeroDivisionError("no luck")


def test_a_regressor_that_cannot_fit_is_named_and_the_last_lab_serves():
    played = run(Broken(), PLANT, until=20)
    assert played.values[-1] == PLANT.labs[18]
    assert played.learner.summary().members[1].failure == "ZeroDivisionError: no luck"


def test_a_users_regressor_is_left_untouched():
    regressor = Ridge()
    assert run(regressor, PLANT).rmse(40) < 0.3
    assert not hasattr(regressor, "coef_")


@pytest.mark.parametrize(("model", "message"), [("lsvm", "choose from auto"), (Ridge, r"Ridge\(\)"), (3, "not int")])
def test_a_wrong_model_is_refused(model, message):
    with pytest.raises(UserError, match=message):
        Learner(model, 1, LAGS)
