"""A seeded grammar generates a fragment of English, with gold tags and minimal pairs."""
