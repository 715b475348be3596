"""Base classes that give a learner more than a table: step sizes, and the choice of actions."""
