"""The station: verdicts for a line over HTTP, with an audit log and a live page."""
