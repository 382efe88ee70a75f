"""What can be said about a learner and its data: gains, the parts of a forecast, and what the labs alone would give."""
