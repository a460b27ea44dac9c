"""Reading, checking and splitting a hospital's images. Nothing here imports torch or gRPC."""
