"""How well recipes transfer to kernels that the encoder has never seen."""
