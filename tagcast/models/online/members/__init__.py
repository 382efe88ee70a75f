"""The streaming methods, which run alone or as members of `auto`."""
