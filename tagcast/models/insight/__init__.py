"""What can be said about a learner's forecasts: their curves, their errors, and what the labs alone would give."""
