"""The store: jobs, manifests, locks and downloads. Imports no torch."""
