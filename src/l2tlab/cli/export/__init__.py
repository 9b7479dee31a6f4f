"""`l2tlab export`: one archive with a study, its inputs, its versions and its results."""
