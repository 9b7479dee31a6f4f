"""One function for each file format, from a path, a task and `Reading` to sentences."""
