"""What finds a fault: in the whole surface, or in one place."""
