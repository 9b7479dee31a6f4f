"""Whether a model has learnt the tasks that it was trained on."""
