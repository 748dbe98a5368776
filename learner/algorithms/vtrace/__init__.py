"""The actor-critic: V-trace targets, with PPO's clipped surrogate or IMPALA's own loss."""
