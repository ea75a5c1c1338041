"""The steps that are measured: checking them, and drawing rows from them."""
