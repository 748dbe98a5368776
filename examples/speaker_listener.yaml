# A speaker tells a listener where to go. Their spaces differ, so each gets a policy.
game: mpe/simple_speaker_listener-v4
steps: 3M
