"""`sparring experiment`: trains and tests games × methods × seeds, and tabulates the results."""
