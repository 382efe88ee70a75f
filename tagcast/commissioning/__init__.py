"""From an export to a connected config: what `tagcast init`, `browse` and `check` do."""
