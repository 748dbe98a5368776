"""Each module makes sections from a chapter, or None if there is nothing to show."""
