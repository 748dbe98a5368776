"""The report: what runs have learned, as one HTML file and its figures."""
