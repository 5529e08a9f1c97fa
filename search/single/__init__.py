"""One training, with no search and no Ray."""
