"""`fedctl simulate`: the real hub, aggregator and agents, as processes on this machine."""
