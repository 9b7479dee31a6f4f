"""A seeded grammar of a fragment of English, with gold tags and minimal pairs."""
