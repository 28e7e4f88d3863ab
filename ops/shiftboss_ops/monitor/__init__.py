"""Flower, set up for our queues and put behind a guard."""
