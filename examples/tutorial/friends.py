"""A stranger for the lunch game, of a kind that the agent is never trained with."""


class Friend:  # Sparring makes a new one for each trial.
    def __init__(self, rng):
        self.cafe = rng.integers(3)
        self.stride = rng.choice([0, 0, 1, -1])  # Half are regulars. The rest go round the cafés.

    def act(self, observation):
        self.cafe = (self.cafe + self.stride) % 3
        return self.cafe
