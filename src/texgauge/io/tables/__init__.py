"""Tables that texgauge writes, and those that people do."""
