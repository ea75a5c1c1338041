"""The steps that are measured: recording them, checking them, and drawing rows from them."""
