"""Shared foundations: validation, color, regions, threads, progress and compilation."""
