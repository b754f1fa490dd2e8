"""Say what a texture is, and where: classifiers, their validation, and segmentation."""
