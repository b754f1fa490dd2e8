"""Mask files: reading them, aligning them with an image, and splitting them into regions."""
