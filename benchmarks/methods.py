"""Each way of counting distances, beside the cost by which it is chosen."""

from benchmarks.images import texture
from benchmarks.timing import duration, seconds, show
from texgauge.core.parallel import limited
from texgauge.entropy.distribution import shortcuts
from texgauge.entropy.distribution.histogram import plan_histogram
from texgauge.entropy.estimators import all_pairs
from texgauge.entropy.image import prepare
from texgauge.entropy.templates import Templates

SLOWEST = 3e9  # nanoseconds


def methods(templates):
    """Names, expected nanoseconds, and calls."""
    if templates.image.values.itemsize == 1 or (templates.depth == 1 and templates.image.narrow):
        for name, method in shortcuts.METHODS.items():
            yield name, method.cost(templates), lambda method=method: method.run(templates)
        return
    plan = plan_histogram(templates, 512, False, False)
    yield "pairs", shortcuts.pairs_cost(templates), lambda: all_pairs(templates, plan.counter)
    yield "ranked wedges", plan.cost, plan.shortcut


def run():
    for dtype in ("uint8", "uint16", "float64"):
        for m, sides in {
            1: [100],
            2: [20, 32, 50, 100, 256, 512, 1024],
            3: [50, 100, 256],
            5: [100],
        }.items():
            for side in sides:
                templates = Templates(prepare(texture(side, dtype), None), (m, m), 1)
                with limited(1):
                    times = [
                        f"{name} {duration(seconds(call, budget=0.1))} ({duration(cost / 1e9)})"
                        for name, cost, call in methods(templates)
                        if cost and cost < SLOWEST
                    ]
                show(f"{dtype}, {side}², m = {m}: measured (expected)", "; ".join(times))
