import pytest

from tests.reporting import results


@pytest.fixture(scope="session")
def trials():
    return results.trials()
