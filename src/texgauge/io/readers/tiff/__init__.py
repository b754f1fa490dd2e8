"""TIFF and its many dialects, through tifffile."""

from texgauge.io.readers.tiff.layouts import open_series

__all__ = ["open_series"]
