"""An open soft sensor for process plants."""
