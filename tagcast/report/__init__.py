"""A replay's report: one HTML file."""
