"""Deciding each column's type, and turning a table's cells into numbers and back."""
