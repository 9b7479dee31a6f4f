"""Where jobs run: resources, GPUs of their own, and torchrun. Imports no torch."""
