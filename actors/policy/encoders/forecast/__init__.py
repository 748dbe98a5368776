"""Recall, with forecasts of the next observation and reward that need no training.

An opponent usually follows a rule about a few of the things that a seat sees. A *context* is a set
of up to three variables, and its expert predicts that what followed the same values before will
follow again. Each variable's forecast is a mixture of all the experts, weighed by how well each has
predicted it so far (Herbster and Warmuth's fixed share, 1998). So the agent finds what a stranger
heeds from a few steps, also if no partner in training heeded the same.

A move may pay only later, so each option is also given the *returns* that followed it before.
"""
