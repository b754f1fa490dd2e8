"""From photographs of good parts to a reference."""
