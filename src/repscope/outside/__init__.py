"""Agents and data from other libraries, taken as they come."""
