"""`sparring experiment`: from one file to runs, statistics, tables and a report."""
