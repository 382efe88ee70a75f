"""The store in PostgreSQL, which several machines can share. psycopg is loaded only with this package."""
