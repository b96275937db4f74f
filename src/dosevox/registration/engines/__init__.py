"""The affine and deformable optimisers."""
