"""Compiling and its cache, parallel loops, threads and interrupts."""
