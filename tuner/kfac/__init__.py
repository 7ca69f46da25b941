"""K-FAC: preconditions gradients with Kronecker-factored curvature, in one process or in many."""

from tuner.kfac.preconditioner import KFAC

__all__ = ["KFAC"]
