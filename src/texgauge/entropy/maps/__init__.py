"""Entropy in a moving window."""
