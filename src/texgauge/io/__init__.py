"""Images and masks in; tables and files out."""
