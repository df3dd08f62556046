"""Ports extension sources and scripts to torch 2: one module of rules for each language."""
