"""Pre-training: the mix of streams, the one loop, its optimisers and its checkpoints."""
