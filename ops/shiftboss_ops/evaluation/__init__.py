"""`shiftboss eval`: tasks with known answers, run through two arms and compared."""
