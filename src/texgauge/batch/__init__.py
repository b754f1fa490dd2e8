"""The engine and the journal, which know nothing of the work that they run and keep."""
