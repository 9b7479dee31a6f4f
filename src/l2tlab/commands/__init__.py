"""What the commands do. `cli.py` imports each one only when it is called."""
