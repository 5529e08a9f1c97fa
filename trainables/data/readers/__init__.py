"""From files and objects in memory to pairs of ids, and to node features."""
