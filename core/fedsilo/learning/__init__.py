"""Models and training. Nothing here knows of gRPC or encryption.

`release`, `selection` and `share` do not import torch.
"""
