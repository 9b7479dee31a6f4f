"""Experiments on pre-training objectives, from one study file to a report."""
