"""Getting started: drafting an experiment file for a project, and checking that a machine can run it."""
