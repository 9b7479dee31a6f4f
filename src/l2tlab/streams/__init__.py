"""Packed token rows on disk, and the batches mixed from them."""
