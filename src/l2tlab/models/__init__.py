"""This package builds, loads, feeds and scores models of each family, and decodes with them."""
