"""Prints the sinter paper's Table 2 and relational degrees beside tagcast's.

The paper's figures are from Song and Zhang, TELKOMNIKA 12(11), 2014.
"""

import numpy as np

from tagcast.models import GM11, GreyLSSVM
from tagcast.models.relational import degree_from_areas

BASICITY = np.array([2.02, 2.01, 1.99, 1.98, 2.00, 2.01, 2.02, 2.04])
PAPER_GM11 = np.array([2.02, 1.9878, 1.9942, 2.0, 2.0070, 2.0135, 2.02, 2.0265])
PAPER_GREY_LSSVM = np.array([2.0202, 2.009, 1.9887, 1.9791, 1.9971, 2.0098, 2.0188, 2.0393])

LAB_AREA = 0.1
PAPER_DEGREES = [  # |si|, |si - s0| and the degree, as printed
    (0.735, 0.635, 0.7429),
    (0.1, 0.2, 0.8571),
    (0.19, 0.09, 0.9348),
    (0.09, 0.19, 0.8633),
    (0.195, 0.471, 0.7333),
    (0.6, 0.7, 0.7081),
    (0.0325, 0.1425, 0.7717),
    (0.12, 0.02, 0.9839),
    (0.805, 0.105, 0.9478),
]


def print_row(label: object, cells: list[str]) -> None:
    print(f"{label!s:<12}" + "".join(f"{cell:>15}" for cell in cells))


def print_fits() -> None:
    grey, combined, literal = (model.fit(BASICITY) for model in (GM11(), GreyLSSVM(), GreyLSSVM("literal")))
    columns = np.array([BASICITY, PAPER_GM11, grey.fitted, PAPER_GREY_LSSVM, combined.fitted, literal.fitted])
    print("Table 2: sinter basicity, fitted in sample")
    print_row("", ["", "GM(1,1)", "GM(1,1)", "grey LS-SVM", "grey LS-SVM", "literal form"])
    print_row("sample", ["lab", "paper", "tagcast", "paper", "tagcast", "tagcast"])
    for number, row in enumerate(columns.T, 1):
        print_row(number, [f"{value:.4f}" for value in row])
    print_row("mean error", ["", *(f"{error:.3%}" for error in np.abs(columns[1:] / BASICITY - 1).mean(axis=1))])
    for ahead, values in enumerate(zip(grey.forecast(3), combined.forecast(3), literal.forecast(3), strict=True), 1):
        first, second, third = (f"{value:.4f}" for value in values)
        print_row(f"{ahead} ahead", ["", "", first, "", second, third])
    print(f"GM(1,1): a = {grey.a:.8f}, u = {grey.u:.8f}, C = {grey.c:.3f}, P = {grey.p:.3f}, {grey.grade}")


def print_degrees() -> None:
    print("Grey absolute relational degrees, from the paper's areas")
    print_row("input", ["|si|", "|si - s0|", "paper", "tagcast"])
    for number, (area, between, printed) in enumerate(PAPER_DEGREES, 1):
        degree = float(degree_from_areas(LAB_AREA, area, between))
        mark = " *" if abs(degree - printed) > 5e-4 else ""
        print_row(f"X{number}{mark}", [f"{value:.4f}" for value in (area, between, printed, degree)])
    print("* The paper's degree does not follow from its own areas.")


if __name__ == "__main__":
    print_fits()
    print()
    print_degrees()
