"""The network against PyTorch, and what its extra installs: ``python -m benchmarks.network``.

It needs ``make oracle``.
"""

import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
from packaging.requirements import Requirement

from benchmarks.timing import duration, seconds, show
from texgauge.core.parallel import limited
from texgauge.descriptors import network


def installed_for(requirements):
    """The names of the distributions that some requirements bring."""
    names, pending = set(), [*map(Requirement, requirements)]
    while pending:
        requirement = pending.pop()
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(requirement.name)
            if distribution.name not in names:
                names.add(distribution.name)
                pending += map(Requirement, distribution.requires or [])
    return names


def run():
    import torch
    from transformers import Dinov2Model

    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    added = installed_for(project["optional-dependencies"]["network"])
    added -= installed_for(project["dependencies"])
    paths = [file.locate() for name in added for file in metadata.files(name)]
    size = sum(path.stat().st_size for path in paths if path.exists())
    show("The extra, with what only it needs", f"{size / 1e6:.0f} MB", "under 150 MB")

    weights = network.NetworkWeights.of(network.DEFAULT)
    peer = Dinov2Model.from_pretrained(weights.verified()).eval()
    del peer.encoder.layer[8:]
    torch.set_num_threads(1)
    for side in (252, 448):
        pixels = np.random.default_rng(0).random((side, side, 3), np.float32)
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        with limited(1), torch.inference_mode():
            ours = seconds(lambda pixels=pixels: network.tokens(weights, pixels))
            theirs = seconds(lambda batch=batch: peer(batch))
        show(f"Tokens of {side}², one thread", f"{duration(ours)}; PyTorch {duration(theirs)}")


if __name__ == "__main__":
    run()
