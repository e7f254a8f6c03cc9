"""Fit small models while the image is built, so that Numba's cache is full before any worker starts."""

import warnings

import daskcaus as dc

warnings.simplefilter("ignore", dc.DaskcausWarning)

bags = dc.datasets.document_bags(200).bags
dc.MIMLCausal().fit(bags).key_instances(bags)
dc.CrossCat(n_chains=1, n_iter=1).fit(dc.datasets.planted_table(random_state=0).table)
