import pytest
from inspection_oracles import good

import texgauge as tg
from texgauge.inspection import sensitivity


@pytest.fixture(scope="session")
def reference():
    return tg.learn(good(59))


@pytest.fixture(scope="session")
def quick_learn():
    """`learn` without the search for the smallest faults, which takes two thirds of its time."""

    def learn(images, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sensitivity, "global_faults", lambda *_: [])
            patch.setattr(sensitivity, "local_faults", lambda *_: [])
            return tg.learn(images, **options)

    return learn
