"""The readers of image files, one or two modules for each format. `formats` chooses among them."""
