"""The one way in for past data: prime, import and train."""
