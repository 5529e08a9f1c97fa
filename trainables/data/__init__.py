"""From a name, file or folder to a split data set: see `load.load`."""
