"""What `--sampling` found, in words."""

from collections.abc import Sequence

from tagcast.replay import SamplingScore

SHARES = {1: "all", 2: "half", 4: "a quarter", 8: "an eighth"}


def sampling_sentence(scores: Sequence[SamplingScore]) -> str:
    if len(scores) < 2:
        return "There are too few lab results to try sampling less often."
    changes = ", ".join(f"{each.change.share:+.0%} with {SHARES[each.one_in]}" for each in scores[1:])
    return f"With fewer lab samples, the error would change by {changes}."
