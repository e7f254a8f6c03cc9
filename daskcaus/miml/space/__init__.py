"""Where instances lie: their niches, and the contacts between their kinds."""
