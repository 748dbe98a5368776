"""`sparring report`: one HTML page, with its plots, about runs and experiments."""
