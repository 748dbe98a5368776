"""Converts between Gymnasium's spaces and the flat rows that policies read and write."""
