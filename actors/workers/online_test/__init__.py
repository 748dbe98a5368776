"""The online test: the agent meets strangers with frozen weights, and only its history adapts."""
