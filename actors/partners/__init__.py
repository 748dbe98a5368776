"""Generated partners: an endless supply of behaviour, each partner made from one seed."""
