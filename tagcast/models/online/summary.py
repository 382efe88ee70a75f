"""What a learner can say about itself."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MemberSummary:
    name: str
    weight: float
    rmse: float  # of its recent issued forecasts; NaN if it has issued none
    failed: bool  # dropped after a numerical failure, until its next fit succeeds


@dataclass(frozen=True, slots=True)
class InputSummary:
    index: int
    influence: float  # its share; the shares add up to 1, or are all 0 when no input is used
    degree: float  # grey relational degree with the lab


@dataclass(frozen=True, slots=True)
class Summary:
    members: tuple[MemberSummary, ...]
    ranking: tuple[InputSummary, ...]  # strongest first
    dead_times: tuple[int | None, ...]  # per input, before the sample; None where no effect stands out
    grade: str | None  # posterior test of GM(1,1) on the last labs; None with too few
    drifts: int  # among the results still held
    bias: float
