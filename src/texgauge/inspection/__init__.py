"""Learn what good surfaces look like, then pass or fail new ones with a reason."""
