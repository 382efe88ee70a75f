"""The HTML: each part of the report, with its templates, scripts and styles. The page reuses some."""
