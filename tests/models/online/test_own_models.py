"""A user's own regressor, named as "package.module:factory"."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from tagcast.errors import UserError
from tagcast.models.online import KnownEffect, check_model
from tests.support.online import plant, run

SOURCE = """
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

class Mine(Ridge):
    pass

def ridge():
    return Mine(alpha=0.1)

def needs(size):
    return Ridge()

def nothing():
    pass

def with_lambda():
    return make_pipeline(FunctionTransformer(lambda x: x), Ridge())
"""
PLANT = plant(60)


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_model.py").write_text(SOURCE)
    (tmp_path / "own_broken.py").write_text("def oops(:\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_model", None)


@pytest.mark.parametrize("model", ["own_model:ridge", "river.linear_model:BayesianLinearRegression"])
def test_a_factory_or_a_class_serves_as_the_model(model):
    assert run(model, PLANT).rmse(40) < 0.3


def test_it_is_fitted_in_a_worker_process_with_the_same_result():
    class Worker(ProcessPoolExecutor):
        waits, late = True, 0

    known = {0: KnownEffect("+")}
    with Worker(1, multiprocessing.get_context("spawn")) as worker:
        played = run("own_model:ridge", PLANT, fitter=worker, known=known)
    assert [member.failure for member in played.learner.summary().members] == [None, None]
    np.testing.assert_allclose(played.values, run("own_model:ridge", PLANT, known=known).values)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("no_such_module:make", "cannot be imported.*No module named 'no_such_module'"),
        ("own_broken:oops", "cannot be imported.*SyntaxError"),
        ("own_model:rigde", "has no attribute 'rigde'"),
        ("own_model:needs", "no arguments failed.*size"),
        ("own_model:nothing", "regressor, not NoneType"),
        ("own_model:with_lambda", "worker process"),
        ("sklearn.linear_model:LogisticRegression", "needs a regressor"),
        ("river.linear_model:LogisticRegression", "needs a regressor"),
        ("own_model.ridge", "package.module:factory"),
    ],
)
def test_a_bad_one_is_refused_with_the_cause(model, cause):
    with pytest.raises(UserError, match=cause):
        check_model(model)
