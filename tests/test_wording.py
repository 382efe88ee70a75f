"""Every code has one sentence, and comes back from its JSON form."""

import importlib
import pkgutil
from enum import StrEnum

from tagcast import reasons
from tagcast.reasons import InputFault, Reason
from tagcast.wording import TEMPLATES, describe, reason_from

MODULES = [importlib.import_module(f"tagcast.reasons.{each.name}") for each in pkgutil.iter_modules(reasons.__path__)]
ENUMS = {each for module in MODULES for each in vars(module).values() if isinstance(each, type(StrEnum))}
CODES = [code for enum in ENUMS for code in enum]


def test_each_code_is_unique_and_has_a_sentence():
    assert sorted(CODES) == sorted(TEMPLATES)


def test_a_reason_comes_back_from_its_json_form():
    for code in CODES:
        reason = Reason(code, ("a; b",), (1.5, 2.0), "text")
        assert reason_from(reason.message()) == reason
        assert reason_from(reason.message()).code is code


def test_names_stay_text_and_a_long_list_is_cut():
    assert describe(Reason(InputFault.STALE, ("{0}", "{detail}"))) == "stale: {0}, {detail}"
    assert describe(Reason(InputFault.STALE, tuple("abcdefgh"))) == "stale: a, b, c, d, e, f and 2 more"
