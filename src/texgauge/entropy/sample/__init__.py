"""Sample entropy: its definition, and the ways to count its matches."""
