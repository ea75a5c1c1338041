"""The runs of a report, pooled and compared."""
