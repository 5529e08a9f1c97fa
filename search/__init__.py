"""All that many trainings need: the search, its commands and its output folder."""
