"""Statistics on entropy tables: whether groups differ, and whether a confound explains it."""
