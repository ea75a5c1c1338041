"""The one path from rows to results: `metrics.measure`, and the steps that it takes."""
