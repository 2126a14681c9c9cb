"""Each test numbers its layers from zero, and draws the same random numbers."""

import pytest

import proa


@pytest.fixture(autouse=True)
def fresh_names_and_seed():
    proa.seed(0)
    with proa.utils.unique_name.guard():
        yield
