"""What `CodePlayer` needs to play users' bots as a plain PettingZoo loop would."""
