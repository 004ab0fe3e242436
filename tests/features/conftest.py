import pytest

from tests.cohorts.built import case_of


@pytest.fixture
def case(world, tmp_path_factory):
    return case_of(world, tmp_path_factory.getbasetemp())
