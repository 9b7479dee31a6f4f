"""Experiments on pre-training objectives, from one study file to a report."""

__version__ = "0.1.0"
