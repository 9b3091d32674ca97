"""Whole jobs on a user's table. The commands, and `fastsvm.train` and `fastsvm.tune`, are two faces on these."""
