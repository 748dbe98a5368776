"""`sparring play`: people play with an agent in a browser, alone or as a study's participants."""
