"""Kernel tests of independence and conditional independence, linear in the rows."""
