"""The parts that scenarios share."""
