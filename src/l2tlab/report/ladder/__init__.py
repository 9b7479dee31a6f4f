"""The report's section on a ladder: whether each difference lasts as compute grows."""
