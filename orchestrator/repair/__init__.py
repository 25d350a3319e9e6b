"""Fixing a script that halts, by trying patches: a few steps that take the place of the halted one."""
