"""Mask files: finding them, reading them, putting them in place, and their regions."""
