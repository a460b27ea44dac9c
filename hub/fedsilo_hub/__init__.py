"""The one address that hospitals dial: offers jobs and relays them to aggregators."""
