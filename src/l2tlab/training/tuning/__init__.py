"""Tuning tries settings in short runs, and chooses among them on validation text."""
