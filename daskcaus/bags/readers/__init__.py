"""One small reader per file format, all behind `read_bags`."""
