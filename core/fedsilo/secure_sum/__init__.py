"""The secure sum as state machines: messages in, messages out, and no I/O.

`participant` is a silo's side of an attempt and `tally` is the aggregator's.
docs/security.md describes the protocol and what it guarantees.
"""
