# --baseline: each keeps the game's inputs, widths and budget, and changes only the method.
pace: {encoder: mean}
no-bonus: {bonus_weight: 0, surprise_weight: 0}
no-identification: {bonus_weight: 0, identification_weight: 0}
no-history: {bonus_weight: 0, identification_weight: 0, encoder: none}
generalist: {bonus_weight: 0, identification_weight: 0, encoder: gru, gradient_span: 20}
liam:
  bonus_weight: 0
  identification_weight: 0
  encoder: gru
  gradient_span: 20
  opponent_action_weight: 1
  opponent_obs_weight: 1
  use_meta_episode: false
liamx:
  bonus_weight: 0
  identification_weight: 0
  encoder: gru
  gradient_span: 20
  opponent_action_weight: 1
  opponent_obs_weight: 1
lili:
  bonus_weight: 0
  identification_weight: 0
  encoder: mean
  last_episode_only: true
  dynamics_weight: 1
