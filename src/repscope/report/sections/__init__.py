"""The report's findings, tables and figures."""
