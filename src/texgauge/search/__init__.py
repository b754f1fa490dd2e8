"""How two textures differ, and the nearest ones in a collection."""
