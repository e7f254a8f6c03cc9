"""What sets each kind apart, in terms that a person can recognise."""
