"""Who is who: certificates for the transport, and each silo's lasting signing key."""
