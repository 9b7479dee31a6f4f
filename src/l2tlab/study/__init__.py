"""The study file, and the graph of jobs that it stands for. Imports no torch."""
