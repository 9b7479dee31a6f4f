"""Transforms edit or drop documents, or their sentences, before any objective reads them."""
