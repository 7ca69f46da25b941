"""The original, compiled."""

import jax


@jax.jit(donate_argnames="P")
def propagate_covariance(P, F, Q, inflation):
    return {"P": inflation * F @ P @ F.T + Q}
