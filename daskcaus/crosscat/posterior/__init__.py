"""What the chains' samples say: groups of columns, categories of rows, and answers to queries."""
