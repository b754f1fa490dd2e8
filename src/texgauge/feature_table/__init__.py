"""The feature table: a row for each region, with its shape, intensity and texture."""
