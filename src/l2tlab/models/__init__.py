"""Models of each family: how they are built, loaded, fed, scored and made to write."""
