"""The clips that play behind a body: generated ones, or the user's own videos."""
