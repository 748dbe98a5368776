"""The kitchen: cook for a partner who serves only its own secret recipe."""
