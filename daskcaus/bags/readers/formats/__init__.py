"""A reader for each format of bags. `detect` chooses among them."""
