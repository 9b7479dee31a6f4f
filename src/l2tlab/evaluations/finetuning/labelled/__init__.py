"""Labelled sets: their readers, structure tasks and metrics. This imports no torch."""
