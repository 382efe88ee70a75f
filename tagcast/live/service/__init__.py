"""The running process: its connections, its tasks, and what commands ask of it."""
