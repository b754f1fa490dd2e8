import pytest
from inspection_oracles import good

import texgauge as tg


@pytest.fixture(scope="session")
def reference():
    return tg.learn(good(59))
