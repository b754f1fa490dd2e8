"""Distribution entropy: its definition, and the ways to count its histogram."""
