from pathlib import Path

import pytest

from tileworkbench.ir.parser import parse_function


@pytest.fixture(scope="session")
def tour_texts():
    return [
        f"{text.strip()}\n" for text in (Path(__file__).parent / "tour.tileir").read_text().split("\n\n")[1:]
    ]


@pytest.fixture(scope="session")
def tour(tour_texts):
    """The tour's kernels that fit a version."""
    functions = [parse_function(text) for text in tour_texts]
    return lambda version: [function for function in functions if int(function.name[-1]) <= version]
