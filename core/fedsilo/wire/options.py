"""What both ends of a connection must agree on."""

Options = tuple[tuple[str, int], ...]

JOB_KEY = "fedsilo-job"
SILO_KEY = "fedsilo-silo"

CHUNK_BYTES = 1 << 18
# The largest message is a certificate with the pooled test counts of a 100-class job.
MAX_MESSAGE_BYTES = 16 << 20

_PING_MS = 15_000

# Both ends ping, so a NAT keeps an idle connection and a dead peer is noticed.
_SHARED = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.http2.ping_timeout_ms", 2 * _PING_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
)

SERVER_OPTIONS = (
    *_SHARED,
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 3),
    # Otherwise a second server would share the port in silence.
    ("grpc.so_reuseport", 0),
)


def _window(size: int) -> Options:
    """How much of a stream may be on its way. Left alone, gRPC grows this until it has buffered
    whole uploads, of all silos at once."""
    return ("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", size)


# Between the hub and an aggregator.
NEARBY = _window(CHUNK_BYTES)
# From a silo to the hub: 160 Mbit/s on a link with a round trip of 100 ms.
DISTANT = _window(2 << 20)

CLIENT_OPTIONS = (
    *_SHARED,
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 3_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
)


def call_shape(client_streams: bool, server_streams: bool) -> str:
    """gRPC's own word for a kind of call, such as unary_stream."""
    return "_".join(
        "stream" if streams else "unary" for streams in (client_streams, server_streams)
    )
