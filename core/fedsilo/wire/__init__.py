"""gRPC over mutual TLS. There is no other transport."""
