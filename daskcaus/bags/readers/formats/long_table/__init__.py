"""Tables with a row per instance."""
