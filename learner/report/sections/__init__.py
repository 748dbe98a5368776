"""The sections of the page. A `*_section` function returns None if it has nothing to show."""
