"""This package pre-trains: it holds the mix of streams, the loop, optimizers and checkpoints."""
