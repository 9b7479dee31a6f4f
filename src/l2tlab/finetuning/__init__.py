"""Fine-tuning on labelled sets: a generative learner, a discriminative one, and their stages."""
