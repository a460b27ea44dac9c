"""fedsilo's real hub, aggregator and agents, with a fixed change in place of training."""
