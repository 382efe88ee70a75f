"""What a replay or a period shows, whichever way it is told: in the terminal, as JSON or in the report."""
