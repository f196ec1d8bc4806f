"""Tries to disprove "whole and once". Run it with `make chaos`.

`users` ask `questions` while `faults` strike. `evidence` gathers what they saw and what the owner
was told, and `checker` judges it. `deployment` runs the product in real processes.
"""
