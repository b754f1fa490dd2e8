"""The detectors, by the names under which a reference stores them."""

from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection.detectors.base import Detector
from texgauge.inspection.detectors.filters import Filters
from texgauge.inspection.detectors.network import Network
from texgauge.inspection.detectors.shapes import Shapes
from texgauge.inspection.detectors.whitening import Whitening

DETECTORS: dict[str, type[Detector]] = {
    kind.NAME: kind for kind in (Filters, Whitening, Shapes, Network)
}


def detectors_for(side: float, colored: bool, weights: NetworkWeights | None) -> list[Detector]:
    """Not yet fitted, for surfaces of about ``side × side`` pixels. The first sets the scale."""
    chosen = [Filters(), Whitening(3 if colored else 1), Shapes.for_side(side)]
    return [*chosen, Network.for_side(side, weights)] if weights else chosen
