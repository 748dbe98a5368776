"""Recording: the play loop, with everything that some seats see and do written down."""
