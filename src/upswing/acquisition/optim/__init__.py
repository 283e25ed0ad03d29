"""Maximising an acquisition function over a mixed, conditional and constrained domain."""
