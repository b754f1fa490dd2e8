"""Which pixels of a photograph are the surface."""
