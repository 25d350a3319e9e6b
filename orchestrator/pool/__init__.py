"""The pool of worker processes that a run's rollouts are given to."""
