"""Why a model is refused."""


class ModelError(ValueError):
    """A file that is damaged, or has an operator, an opset or a type that is not supported."""


class Form(Exception):
    """A form of an operator that its row does not take. Whoever runs the row adds where."""
