"""Encoders and heads. Nothing here knows of environments or of losses."""
