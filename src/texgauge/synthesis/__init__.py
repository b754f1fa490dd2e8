"""Textures whose parameters are known."""
