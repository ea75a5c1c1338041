"""From run folders to one page: results, statistics, wording, tables and figures."""
