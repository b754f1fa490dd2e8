"""From the detectors' hits to a list of defects, each with its pixels and its measures."""
