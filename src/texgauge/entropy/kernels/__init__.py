"""Compiled counting loops: arrays in, counts out."""
