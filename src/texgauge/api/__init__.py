"""The public functions on files: one for each command."""
