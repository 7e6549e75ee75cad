"""Get a recipe's features, stored or new."""
