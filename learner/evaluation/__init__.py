"""Measures how good an agent is: online tests, best responses, scores and exploitability."""
