"""What a policy would earn, estimated from another's play."""
