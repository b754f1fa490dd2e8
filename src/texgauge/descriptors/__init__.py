"""Color texture descriptors: an image becomes a signature, and two signatures a divergence."""
