import pytest

import proa as paddle


@pytest.fixture
def fusion():
    """Fuses every chain at once, and puts the flags back afterwards."""
    before = paddle.get_flags(["FLAGS_fusion", "FLAGS_check_nan_inf"])
    paddle.set_flags({"FLAGS_fusion": 2})
    yield
    paddle.set_flags(before)
