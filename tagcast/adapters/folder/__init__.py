"""Lab results and inputs from exports that are dropped into a folder."""
