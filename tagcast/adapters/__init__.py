"""Everything that touches the outside: protocols, files and the store."""
