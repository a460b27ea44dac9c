"""The program at a hospital: trains on local images and takes part in secure sums."""
