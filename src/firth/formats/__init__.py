"""Other tools' vector files. Each module reads or writes one format, and readers return a plain `Record`."""
