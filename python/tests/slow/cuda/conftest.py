import pytest
from stand_in import Gpu


@pytest.fixture
def gpu(tmp_path):
    return Gpu(tmp_path)
