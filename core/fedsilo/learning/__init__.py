"""Models and training. Nothing here knows of gRPC or encryption.

`release` and `selection` do not import torch.
"""
