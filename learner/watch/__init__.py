"""`sparring watch`: shows one trial step by step, with the agent's belief about its opponent."""
