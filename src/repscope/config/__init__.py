"""From presets, files and keys to one checked configuration, and what it needs to run."""
