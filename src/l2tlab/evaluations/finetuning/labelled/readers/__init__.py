"""Each format's reader takes a path, a structure task and a `Reading`, and yields sentences."""
