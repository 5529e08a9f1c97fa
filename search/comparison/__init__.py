"""Several models on several data sets: a search for each, and a table of their tests."""
