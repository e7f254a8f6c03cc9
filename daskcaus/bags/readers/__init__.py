"""`read_bags`: a reader from `formats` gives the instances, and `labels` joins the labels to them."""
