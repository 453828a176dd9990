"""Steps, stopping and history. Solvers see data only through passes."""
