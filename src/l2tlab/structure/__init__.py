"""Labelled data: readers, task formats and metrics. Imports no torch."""
