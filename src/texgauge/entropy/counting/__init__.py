"""Templates, their pairs, estimates, and the choice of a counting method."""
