"""Label tables: finding their ids and labels, and joining them to the bags."""
