"""The handlers of the steps that a supervisor runs."""
