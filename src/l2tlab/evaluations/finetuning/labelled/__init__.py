"""Labelled sets: their readers, structure tasks and metrics. Nothing here imports torch."""
