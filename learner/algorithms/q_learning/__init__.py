"""Learning action values from replay: DQN and Ape-X for each policy, VDN and QMIX for a team."""
