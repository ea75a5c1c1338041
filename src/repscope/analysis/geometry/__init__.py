"""The shape of a latent space: rank, similarity, disentanglement and erasure."""
