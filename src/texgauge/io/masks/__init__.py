"""Masks: finding, reading and aligning them, and the regions that they mark."""
