"""Statistics over seeds, which say whether a difference is more than noise."""
