"""Linear probes: how well each layer of a frozen model holds the labels of a tagging task."""
