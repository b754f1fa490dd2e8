"""What each command does, from its inputs to its tables and pages, as a Python function."""
