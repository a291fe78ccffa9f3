"""Every learner."""

from thinslice.config.reading import nearest
from thinslice.config.recipe import Recipe
from thinslice.config.schema import by_kind
from thinslice.errors import InputError
from thinslice.learners.learner import Learner, Shapes

NAMES = (
    "ridge.Ridge",
    "neural.Neural",
    "residual.Residual",
)
LEARNERS: dict[str, type[Learner]] = by_kind("thinslice.learners", NAMES)


def check_learner(recipe: Recipe) -> None:
    if (kind := recipe.architecture.learner) not in ("auto", *LEARNERS):
        raise InputError(f"There is no learner '{kind}'. {nearest(kind, ['auto', *LEARNERS])}")


def has_ridge(recipe: Recipe) -> bool:
    """Whether the `recipe`'s learner is ridge regression or starts from it, on any corpus."""
    own = recipe.architecture
    is_asked = own.learner in ("ridge", "residual") or (own.learner == "auto" and own.ridge)
    return is_asked and all(one.frozen or one.kind.endswith("_states") for one in recipe.inputs.values())


def choose_learner(recipe: Recipe, shapes: Shapes) -> Learner:
    """The learner that the recipe names, or else the one that its `ridge` and `epochs` call for."""
    check_learner(recipe)
    is_residual = recipe.architecture.ridge and any(own.summary for own in shapes.inputs.values())
    usual = "ridge" if not recipe.training.epochs else "residual" if is_residual else "neural"
    return LEARNERS[usual if recipe.architecture.learner == "auto" else recipe.architecture.learner].of(recipe, shapes)
