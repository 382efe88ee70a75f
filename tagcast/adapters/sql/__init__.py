"""Lab results and inputs from a database, by a query of the user's."""
