"""What representations hold, and whether differences are more than noise."""
