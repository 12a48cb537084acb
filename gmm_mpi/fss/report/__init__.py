"""The estimates as tables, and as a page."""
