"""The one exception that the database raises."""


class DatabaseError(Exception):
    """A database that cannot be used, by name and with the reason."""

    def __init__(self, name: str, problem: str) -> None:
        # Passing every argument lets the error cross process boundaries.
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name}: {self.problem}"
