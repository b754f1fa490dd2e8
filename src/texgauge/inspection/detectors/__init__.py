"""The tests of the whole surface (`overall`), and the detectors of local defects (`base`)."""
