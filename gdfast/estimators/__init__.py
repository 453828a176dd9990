"""Parameters, labels and fitted attributes."""
