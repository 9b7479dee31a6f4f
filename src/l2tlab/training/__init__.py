"""Models, devices, checkpoints and the training loop."""
