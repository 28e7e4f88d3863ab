"""Measure the fleet's speed, beside the alternatives on the same work.

The standard job is eight calls to a scripted model, four deep: a plan, three subtasks side by
side, a verdict on each, and a synthesis. Only figures from one run can be compared.
"""
