"""Word vectors: queries on them, and scores for them."""
