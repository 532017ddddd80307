"""The trials of stress.py. Each `run` returns its figures as a sentence, or raises `Broken`."""
