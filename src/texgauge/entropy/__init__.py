"""Two-dimensional entropies: one file per measure."""
