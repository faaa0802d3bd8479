"""The choices behind a fit, kept with it so that it can be described and made again."""

from dataclasses import dataclass

from psylm.errors import PsylmError, check_option
from psylm.mixed.contrasts import Contrasts
from psylm.mixed.simplification import STEPS


@dataclass(frozen=True)
class Options:
    """See `psylm.lmer` and `psylm.glmer`."""

    family: str
    reml: bool
    contrasts: Contrasts
    simplify: tuple[str, ...]
    engine: str
    memory_limit: float

    def __post_init__(self) -> None:
        check_option("reml", self.reml, (True, False))
        check_option("engine", self.engine, ("psylm", "pymer4"))
        for step in self.simplify:
            check_option("Each step of simplify", step, STEPS)
        if not isinstance(self.memory_limit, int | float) or not self.memory_limit > 0:
            raise PsylmError(f"memory_limit is a number of GB, not {self.memory_limit!r}.")
