"""The study file, and the graph of jobs that it stands for. This imports no torch."""
