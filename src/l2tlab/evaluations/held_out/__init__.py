"""The loss on held-out text, in bits per byte so that tokenizers compare."""
