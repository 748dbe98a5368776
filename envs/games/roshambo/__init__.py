"""Rock-paper-scissors in long matches, against the 43 tournament bots that OpenSpiel ships."""
