"""Small OpenSpiel games as explicit trees, for their twin and for exact best responses."""
